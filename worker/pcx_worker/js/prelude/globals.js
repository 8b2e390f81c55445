// PocketBase's global names. Python lists them, and makes each object when it is first used.

function defineGlobal(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  return value;
}

function defineLazyGlobal(name, create) {
  Object.defineProperty(globalThis, name, {
    get: () => defineGlobal(name, create()),
    set: (value) => defineGlobal(name, value),
    configurable: true,
  });
}

function createConstructor(name) {
  const construct = function (...values) {
    const instance = root.construct(name, values);
    if (isArray(instance)) return instance;
    return Object.setPrototypeOf(instance, (new.target ?? construct).prototype);
  };
  return Object.defineProperty(construct, "name", { value: name });
}

function installGlobals() {
  const { constructors, objects, functions, hooks } = root.globalNames();
  for (const name of constructors) defineLazyGlobal(name, () => createConstructor(name));
  for (const name of objects) defineLazyGlobal(name, () => root.globalObject(name));
  for (const name of functions) defineLazyGlobal(name, () => root.globalFunctions()[name]);
  for (const name of hooks) defineGlobal(name, (...values) => void root.bindHook(name, ...values));
  defineGlobal("require", requireFrom(""));
  defineGlobal("console", consoleModule);
  defineGlobal("Buffer", NodeBuffer);
  defineGlobal("GoError", GoError);
  defineLazyGlobal("process", () => ({ env: root.environment() }));
}

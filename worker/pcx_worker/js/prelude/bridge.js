// Python's objects as proxies, and the entries by which Python calls in. engine/codec.py and
// engine/vm.py are the other end. The prelude's files share one function scope.

delete globalThis.callPython;

// An app may replace these globals.
const { parse, stringify } = JSON;
const { isArray } = Array;
const evaluate = globalThis.eval;
// QuickJS keeps a long joined string as a rope, which the binding cannot pass to Python.
const flatten = String;

const [LIST, HOST, NUMBER, FUNCTION, BYTES, DATE, BOXED, UNDEFINED, PLAIN, THROW, RETHROW] =
  Array(11).keys();
const [CALL, GET, SET, HAS, DELETE, KEYS, TEXT, TO_JSON, SHAPE] = Array(9).keys();

const proxies = new Map(); // handle -> WeakRef of its proxy
const handles = new WeakMap(); // proxy, or its target -> handle
const shapes = [];
const compiled = [];
const functions = new Map(); // number -> a function that Python may call
let lastFunction = 0;
let thrown = [undefined];

class GoError extends Error {}
GoError.prototype.name = "GoError";

function toHex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function encode(value) {
  switch (typeof value) {
    case "string":
      return stringify(value.toWellFormed());
    case "number":
      if (Object.is(value, -0)) return "-0.0";
      return Number.isFinite(value) ? `${value}` : `[${NUMBER},"${value}"]`;
    case "boolean":
    case "bigint":
      return `${value}`;
    case "function":
      if (handles.has(value)) return `[${HOST},${handles.get(value)}]`;
      functions.set(++lastFunction, value);
      return `[${FUNCTION},${lastFunction},${encode(`${value}`)},${value.lineNumber | 0}]`;
    case "object":
      return value === null ? "null" : encodeObject(value);
    default:
      return "null";
  }
}

function encodeObject(value) {
  const handle = handles.get(value);
  if (handle !== undefined) return `[${HOST},${handle}]`;
  if (isArray(value)) return value.length ? `[${LIST},${encodeItems(value)}]` : `[${LIST}]`;
  if (value instanceof Date) return isNaN(value) ? "null" : `[${DATE},${value.getTime()}]`;
  if (value instanceof String || value instanceof Number || value instanceof Boolean) {
    return encode(value.valueOf());
  }
  if (value instanceof Uint8Array) return `[${BYTES},"${toHex(value)}"]`;
  if (value instanceof ArrayBuffer) return encodeObject(new Uint8Array(value));
  if (value instanceof Set || value instanceof Map) return encodeObject([...value]);
  const keys = Object.keys(value);
  for (let index = 0; index < keys.length; index++) {
    keys[index] = `${encode(keys[index])}:${encode(value[keys[index]])}`;
  }
  return `{${keys.join()}}`;
}

function encodeItems(items) {
  let text = items.length ? encode(items[0]) : "";
  for (let index = 1; index < items.length; index++) text += "," + encode(items[index]);
  return text;
}

function decode(value) {
  if (typeof value !== "object" || value === null) return value;
  if (!isArray(value)) {
    for (const key of Object.keys(value)) value[key] = decode(value[key]);
    return value;
  }
  switch (value[0]) {
    case HOST:
      return proxies.get(value[1])?.deref() ?? createProxy(value[1], value[2]);
    case LIST:
      return value.slice(1).map(decode);
    case NUMBER:
      return Number(value[1]);
    case BOXED:
      return Object(value[1]);
    case UNDEFINED:
      return undefined;
    case PLAIN:
      return value[1];
    case RETHROW:
      throw thrown[value[1]];
    case THROW:
      if (value[1] === "TypeError") throw new TypeError(value[2]);
      throw Object.assign(new GoError(value[2]), { value: decode(value[3]) });
  }
}

// Python may sweep during any request, and must not lose a handle that a reply has just given.
let decoding = 0;

function receive(text) {
  decoding++;
  try {
    return decode(parse(text));
  } finally {
    decoding--;
  }
}

function ask(operation, target, key = "", values) {
  const items = values ? encodeItems(values) : "";
  const request = `[${operation},${handles.get(target)},${encode(key)},[${items}]]`;
  return receive(callPython(flatten(request)));
}

function createProxy(handle, shapeNumber) {
  const shape = (shapes[shapeNumber] ??= describeShape(handle));
  const target = shape.isSlice ? [] : shape.isFunction ? () => {} : {};
  const proxy = new Proxy(target, shape.traps);
  handles.set(target, handle).set(proxy, handle);
  proxies.set(handle, new WeakRef(proxy));
  return proxy;
}

// Like Go's method values, these stay bound to their object, and so keep it alive.
function bound(operation, target, receiver, key) {
  const self = handles.has(receiver) ? receiver : target;
  return (...values) => ask(operation, self, key, key && values);
}

function boundText(target, receiver) {
  const text = bound(TEXT, target, receiver);
  return () => text() ?? target.toString.call(receiver);
}

function describeShape(handle) {
  const [kind, methodNames] = receive(callPython(`[${SHAPE},${handle},"",[]]`));
  const isSlice = kind === "slice";
  const methods = new Set(methodNames);

  function get(target, key, receiver) {
    if (typeof key === "symbol") return target[key];
    if (methods.has(key)) return bound(CALL, target, receiver, key);
    if (isSlice && key !== "length" && key !== "toString" && key in target) return target[key];
    // A map's own keys come first, whatever a client has named them.
    const value = ask(GET, target, key);
    if (value !== undefined) return value;
    if (key === "toJSON") return bound(TO_JSON, target, receiver);
    if (key === "toString") return boundText(target, receiver);
    return target[key];
  }

  function set(target, key, value) {
    if (typeof key === "symbol") return Reflect.set(target, key, value);
    return ask(SET, target, key, [value]);
  }

  const owns = (target, key) => typeof key === "string" && ask(HAS, target, key);

  const traps = {
    get,
    set,
    has: (target, key) => key in target || methods.has(key) || owns(target, key),
    deleteProperty: (target, key) => typeof key === "symbol" || ask(DELETE, target, key),
    defineProperty: (target, key, descriptor) => set(target, key, descriptor.value),
    ownKeys: (target) => [...ask(KEYS, target), ...(isSlice ? ["length"] : [])],
    apply: (target, _, values) => ask(CALL, target, "func", values),
    preventExtensions: () => false,
    getOwnPropertyDescriptor(target, key) {
      if (isSlice && key === "length") {
        return { value: ask(GET, target, key), writable: true };
      }
      const value = typeof key === "string" ? ask(GET, target, key) : undefined;
      if (value === undefined) return undefined;
      return { value, writable: true, enumerable: true, configurable: true };
    },
  };
  return { isSlice, isFunction: kind === "function", traps };
}

// The handles whose proxies are gone.
function sweep() {
  const gone = [];
  if (decoding) return "[]";
  proxies.forEach((reference, handle) => {
    if (reference.deref() === undefined) {
      gone.push(handle);
      proxies.delete(handle);
    }
  });
  return stringify(gone);
}

// A caller gets the very value that its callback threw. Across handlers that holds only for
// values that are not the server's own errors, which arrive wrapped in a GoError.
function describeFailure(error, entry) {
  const cause = error instanceof GoError ? error.value : error;
  const isHost = handles.has(cause);
  const token = isHost && entry !== "callback" ? 0 : thrown.push(error) - 1;
  let text;
  try {
    text = String(error);
  } catch {
    text = "an exception";
  }
  const stack = error instanceof Error ? String(error.stack) : "";
  return `[false,${token},${isHost ? encode(cause) : null},${encode(text)},${encode(stack)}]`;
}

let root;

const entries = {
  install(host) {
    root = host;
    installGlobals();
  },
  script(text) {
    evaluate(text);
  },
  compile: (text) => compiled.push(evaluate(text)) - 1,
  callback: (number, values) => outcomeOf(functions.get(number)(...values)),
  closure(number, values) {
    outcomeOf(functions.get(number)(...values));
  },
  handle(number, values) {
    outcomeOf((0, compiled[number])(...values));
  },
};

// As in Go, a function may return its error. An async one's must not be lost either.
function outcomeOf(result) {
  if (result instanceof Promise) return root.reportPromise(watchPromise(result));
  if (handles.has(result) && root.isError(result)) throw result;
  return result;
}

// Returns a function that throws what the promise was rejected with by then.
function watchPromise(promise) {
  let rejection;
  promise.catch((error) => (rejection = { error }));
  return () => {
    if (rejection) throw rejection.error;
  };
}

function enter(entry, ...details) {
  if (entry === "stack") return new Error().stack;
  if (entry === "sharedGlobals") return stringify(sharedGlobals);
  if (entry === "sweep") return sweep();
  if (entry === "finish") {
    functions.forEach((_, number) => details.includes(number) || functions.delete(number));
    thrown = [undefined];
    return sweep();
  }
  try {
    return flatten(`[true,${encode(entries[entry](...receive(details[0])))}]`);
  } catch (error) {
    return flatten(describeFailure(error, entry));
  }
}

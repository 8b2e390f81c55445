// CommonJS modules. Each runtime runs a module once; Python finds and reads the files.

const modulesByPath = new Map();
const modulesByRequest = new Map();

function formatArguments(first, ...rest) {
  if (arguments.length === 0) return "";
  const conversions = { s: String, d: Number, j: stringify };
  const head = String(first).replace(/%([sdj%])/g, (whole, verb) => {
    if (verb === "%") return "%";
    return rest.length ? conversions[verb](rest.shift()) : whole;
  });
  return [head, ...rest.map(String)].join(" ");
}

const consoleModule = Object.fromEntries(
  ["log", "debug", "info", "warn", "error"].map((level) => [
    level,
    (...values) => void root.print(level, formatArguments(...values)),
  ]),
);

const builtInModules = {
  __proto__: null,
  buffer: () => ({ Buffer: NodeBuffer }),
  console: () => consoleModule,
  process: () => globalThis.process,
  util: () => ({ format: formatArguments }),
};

function requireFrom(folder) {
  return function require(request) {
    const key = `${folder}\n${request}`;
    let module = modulesByRequest.get(key);
    if (!module) {
      const builtIn = builtInModules[String(request).replace(/^node:/, "")];
      if (builtIn) return builtIn();
      const path = root.resolveModule(request, folder);
      module = modulesByPath.get(path) ?? loadModule(path);
      // One that is still loading may yet fail.
      if (module.loaded) modulesByRequest.set(key, module);
    }
    return module.exports;
  };
}

function loadModule(path) {
  const module = { exports: {}, loaded: false };
  const folder = path.slice(0, path.lastIndexOf("/")) || "/";
  modulesByPath.set(path, module);
  try {
    const text = root.readModule(path);
    if (path.endsWith(".json")) module.exports = parse(text);
    else evaluate(text).call(module.exports, module.exports, requireFrom(folder), module, path, folder);
  } catch (error) {
    modulesByPath.delete(path);
    throw error;
  }
  module.loaded = true;
  return module;
}

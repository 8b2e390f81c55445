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

// Marks in the order in which they sort, all before digits.
const COLLATED_MARKS = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

function ranked(character) {
  const rank = COLLATED_MARKS.indexOf(character);
  return rank < 0 ? character : String.fromCharCode(rank);
}

// QuickJS compares code points. Go collates: letters first, then accents, then small before capital.
function localeCompare(other) {
  const levels = (text) => {
    const parted = String(text).normalize("NFD");
    const small = parted.toLowerCase();
    const cases = Array.from(parted, (letter) => +(letter !== letter.toLowerCase())).join("");
    return [small.replace(/\p{M}/gu, "").replace(/[^a-z\d]/g, ranked), small, cases];
  };
  const [left, right] = [levels(this), levels(other)];
  const level = left.findIndex((text, index) => text !== right[index]);
  return level < 0 ? 0 : left[level] < right[level] ? -1 : 1;
}

// Dates print as goja prints them, whatever locale is asked for.
function installDateFormats() {
  const padded = (number, digits = 2) => String(number).padStart(digits, "0");
  const day = (date) =>
    `${padded(date.getMonth() + 1)}/${padded(date.getDate())}/${padded(date.getFullYear(), 4)}`;
  const { toTimeString } = Date.prototype;
  const time = (date) => toTimeString.call(date).slice(0, 8);
  const zoned = (date) => `${toTimeString.call(date)} (${root.zoneName(date / 1000)})`;
  const formats = {
    toLocaleDateString: day,
    toLocaleTimeString: time,
    toLocaleString: (date) => `${day(date)}, ${time(date)}`,
    toTimeString: zoned,
    toString: (date) => `${date.toDateString()} ${zoned(date)}`,
  };
  for (const [name, format] of Object.entries(formats)) {
    Date.prototype[name] = function () {
      return Number.isNaN(this.getTime()) ? "Invalid Date" : format(this);
    };
  }
}

let sharedGlobals;

function installGlobals() {
  installDateFormats();
  String.prototype.localeCompare = localeCompare;
  const { constructors, objects, functions, hooks } = root.globalNames();
  for (const name of constructors) defineLazyGlobal(name, () => createConstructor(name));
  for (const name of objects) defineLazyGlobal(name, () => root.globalObject(name));
  for (const name of functions) defineLazyGlobal(name, () => root.globalFunctions()[name]);
  defineGlobal("require", requireFrom(""));
  defineGlobal("console", consoleModule);
  defineGlobal("Buffer", NodeBuffer);
  defineGlobal("GoError", GoError);
  defineLazyGlobal("process", () => ({ env: root.environment() }));
  sharedGlobals = Object.getOwnPropertyNames(globalThis);
  for (const name of hooks) defineGlobal(name, (...values) => void root.bindHook(name, ...values));
}

// One field of a form: its label, input, help and error, and the stored value that it began from.

import { toJson } from "../api.js";
import { isBlank } from "../catalog.js";
import { fill, h } from "../dom.js";
import { inputFor } from "./inputs.js";

let fields = 0;

export function same(a, b) {
  return toJson(a) === toJson(b);
}

export class Field {
  constructor(column, row, context = {}) {
    const id = `field-${++fields}`;
    const input = inputFor(column, row[column.name], { row, ...context });
    const { control } = input;
    Object.assign(this, { column, input, name: column.name, base: input.state() });
    this.error = h("p", { class: "field-error", id: `${id}-error` });
    this.conflict = h("div", { class: "conflict", tabindex: -1 });
    const described = [this.error.id, control.getAttribute("aria-describedby"), `${id}-help`];
    Object.assign(control, { id, ariaRequired: String(Boolean(column.required)), ariaLabel: null });
    control.setAttribute("aria-labelledby", `${id}-label`);
    control.setAttribute("aria-describedby", described.filter(Boolean).join(" "));
    const attributes = { for: id, id: `${id}-label`, class: column.required && "required" };
    const label = h("label", attributes, column.title);
    const help = helpOf(column);
    this.element = h(
      "div",
      { class: input.wide ? "field wide" : "field" },
      column.field === "bool"
        ? [h("div", { class: "choice" }, control, label), this.error]
        : [label, this.error, input.element],
      this.conflict,
      help && h("p", { class: "help", id: `${id}-help` }, help),
    );
    for (const event of ["input", "change"]) {
      this.element.addEventListener(event, () => this.showError(""));
    }
  }

  get isChanged() {
    return !same(this.input.state(), this.base);
  }

  // With another currency, the same digits can be another amount.
  differsFrom(row, value) {
    return this.isChanged || (this.column.money && (value ?? 0) !== Number(row[this.name]));
  }

  get isInConflict() {
    return this.conflict.hasChildNodes();
  }

  // Whether the input holds the row's value, however it is typed.
  holds(row) {
    const stored = row[this.name];
    if (same(this.input.state(), this.input.stateOf(stored, row))) return true;
    try {
      return !this.input.uploads && String(this.input.read() ?? 0) === String(stored);
    } catch {
      return false;
    }
  }

  // Begins again from the row's value.
  rebase(row, { keepTyped = false } = {}) {
    this.base = this.input.stateOf(row[this.name], row);
    if (!keepTyped) this.input.show(this.base);
    fill(this.conflict);
  }

  isBehind(row) {
    return !same(this.base, this.input.stateOf(row[this.name], row));
  }

  // Takes in a newer value. Returns false if this side changed the field too, and differently.
  merge(row) {
    if (this.isChanged && !this.holds(row)) return false;
    this.rebase(row);
    return true;
  }

  // Shows the other person's value beside the typed one, until one of them is chosen.
  showConflict(row, who, theirs) {
    const choose = (title, keepTyped) => {
      const onclick = () => {
        this.rebase(row, { keepTyped });
        this.input.control.focus();
        this.element.dispatchEvent(new Event("change", { bubbles: true }));
      };
      return h("button", { type: "button", onclick }, title);
    };
    fill(
      this.conflict,
      h("strong", {}, `${who} changed this to:`),
      h("div", { class: "theirs" }, theirs),
      h("div", { class: "actions" }, choose("Keep mine", true), choose("Use theirs", false)),
    );
  }

  showError(message) {
    this.error.textContent = message || "";
    this.input.control.ariaInvalid = String(Boolean(message));
  }
}

// A field's help is written for assistants too. The form itself shows the default and the unit.
function helpOf({ help, description = "", money, hasDefault }) {
  if (help !== undefined) return help;
  const text = money ? description.replace(/,? ?(in )?[^,.]*minor unit.*/is, ".") : description;
  return (hasDefault ? text.replace(/Default: [^.]+\./, "") : text).replace(/^\.$/, "").trim();
}

// What a draft keeps: for each changed field, what is typed and what that was typed over.
// Undefined if no field has changed.
export function changesOf(fields) {
  const changed = fields.filter((field) => field.isChanged);
  const entries = changed.map((f) => [f.name, { base: f.base, typed: f.input.state() }]);
  return entries.length ? Object.fromEntries(entries) : undefined;
}

export function restoreChanges(fields, changes = {}) {
  for (const field of fields.filter(({ name }) => name in changes)) {
    field.base = changes[field.name].base;
    field.input.show(changes[field.name].typed);
  }
}

// The values of these fields. Throws an error with `fields`, as the server would.
export function readAll(fields) {
  const values = {};
  const unreadable = {};
  for (const field of fields) {
    try {
      values[field.name] = field.input.read();
    } catch (error) {
      unreadable[field.name] = error;
    }
  }
  if (Object.keys(unreadable).length) throw refusal(unreadable);
  return values;
}

// As `readAll`, but a required field must not be blank.
export function readFilled(fields) {
  const values = readAll(fields);
  const isMissing = ({ name, column, input }) =>
    column.required && isBlank(values[name]) && !input.uploads?.().length;
  const causes = fields.filter(isMissing).map(({ name }) => [name, { message: "Cannot be blank" }]);
  if (causes.length) throw refusal(Object.fromEntries(causes));
  return values;
}

export function refusal(fields) {
  return Object.assign(new Error("Not saved."), { fields });
}

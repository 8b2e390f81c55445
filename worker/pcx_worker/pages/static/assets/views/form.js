// Creates or edits a record. The server validates; its errors appear at their fields.

import { apiPath, call } from "../api.js";
import { humanize, isEditable, LABEL, loadLabels, loadRecord } from "../catalog.js";
import { fill, h, notice, pageHeader, toast } from "../dom.js";
import { formatMoney } from "../money.js";
import { href } from "../routes.js";
import { inputFor } from "./inputs.js";
import { missingRecord } from "./record.js";

// Some apps take values that are no column, such as a notification's references.
const OTHER_VALUES = {
  name: "other values",
  field: "json",
  description: 'What the app takes beyond the fields above, as a JSON object: {"name": "value"}',
};

export async function formView(table, id, params) {
  const row = id ? await loadRecord(table, id) : presetFrom(table, params);
  if (!row) return missingRecord(table);
  const columns = table.columns.filter(isEditable);
  const labels = await loadLabels(columns, [row]);
  const fields = [];
  for (const column of columns) {
    fields.push(new Field(column, await inputFor(column, row[column.name], labels), Boolean(id)));
  }
  const firstToFill = fields.find((field) => id || !(field.name in row));
  firstToFill?.input.element.setAttribute("autofocus", "");
  previewAmounts(table, fields, row);

  const other = new Field(OTHER_VALUES, await inputFor(OTHER_VALUES), false);
  const more = h("details", { class: "wide" }, h("summary", {}, "More"), other.element);
  const problem = h("div", { tabindex: -1 });
  const save = h("button", { class: "primary" }, id ? "Save" : "Create");
  async function onsubmit(event) {
    event.preventDefault();
    if (save.ariaDisabled === "true") return;
    save.ariaDisabled = "true";
    try {
      const saved = await write(table, id, row, [...fields, other]);
      location = href(id || saved?.id ? [table.name, id ?? saved.id] : [table.name]);
      toast(id ? "Saved" : "Created");
    } catch (error) {
      more.open ||= Object.keys(error.fields ?? {}).some((name) => !table.has(name));
      showError(error, [...fields, other], problem, id);
    }
    save.ariaDisabled = "false";
  }
  const back = href(id ? [table.name, id] : [table.name]);
  return [
    pageHeader({
      title: id ? "Edit record" : "New record",
      parent: { title: id ? row[LABEL] : table.title, href: back },
    }),
    h(
      "form",
      { class: "card padded record-form", novalidate: true, onsubmit },
      problem,
      fields.map((field) => field.element),
      more,
      h("div", { class: "actions" }, save, h("a", { class: "button", href: back }, "Cancel")),
    ),
  ];
}

// Amounts are typed in minor units, where a slip is 100 times too much or too little.
function previewAmounts(table, fields, row) {
  const currency = fields.find((field) => field.name === "currency")?.input.element;
  for (const { input } of fields.filter((field) => table.column(field.name).money)) {
    const preview = h("output");
    const update = () =>
      fill(preview, formatMoney(input.element.value, currency?.value ?? row.currency));
    input.element.after(preview);
    for (const source of [input.element, currency]) source?.addEventListener("input", update);
    update();
  }
}

// A record made from a filtered list starts with that list's relation.
function presetFrom(table, { where, is }) {
  const column = table.column(where);
  return column?.relation && is ? { [where]: column.multiple ? JSON.stringify([is]) : is } : {};
}

class Field {
  constructor(column, input, editing) {
    const id = `field-${column.name.replace(" ", "-")}`;
    this.name = column.name;
    this.input = input;
    this.initial = editing ? JSON.stringify(input.read()) : null;
    this.error = h("p", { class: "field-error", id: `${id}-error` });
    input.element.id = id;
    input.element.ariaRequired = String(Boolean(column.required));
    input.element.setAttribute("aria-labelledby", `${id}-label`);
    input.element.setAttribute("aria-describedby", `${id}-error ${id}-help`);
    this.element = h(
      "div",
      { class: input.element.matches("textarea, .choices") ? "field wide" : "field" },
      h(
        "label",
        { for: id, id: `${id}-label`, class: column.required && "required" },
        humanize(column.name),
      ),
      input.extra,
      input.element,
      this.error,
      column.description && h("p", { class: "help", id: `${id}-help` }, column.description),
    );
  }

  // Only what the person set is sent, so defaults apply and other people's edits survive.
  isSet(value) {
    const text = JSON.stringify(value);
    return this.initial ? text !== this.initial : !['""', "null", "false", "[]"].includes(text);
  }

  showError(message) {
    this.error.textContent = message ?? "";
    this.input.element.ariaInvalid = String(Boolean(message));
  }
}

function write(table, id, row, fields) {
  const values = id && table.has("revision") ? { expected_revision: row.revision } : {};
  const unreadable = {};
  const form = new FormData();
  for (const field of fields) {
    try {
      const value = field.input.read();
      if (field.name === OTHER_VALUES.name) Object.assign(values, asObject(value));
      else if (field.isSet(value)) values[field.name] = value;
    } catch (error) {
      unreadable[field.name] = error;
    }
    for (const file of field.input.uploads?.() ?? []) form.append(`${field.name}+`, file);
  }
  if (Object.keys(unreadable).length) {
    throw Object.assign(new Error("Nothing was saved."), { fields: unreadable });
  }
  const hasFiles = !form.keys().next().done;
  form.append("@jsonPayload", JSON.stringify(values));
  const path = apiPath("collections", table.name, "records", ...(id ? [id] : []));
  return call(id ? "PATCH" : "POST", path, hasFiles ? form : values);
}

function asObject(value) {
  if (typeof value !== "object" || Array.isArray(value)) throw new Error("Must be a JSON object.");
  return value;
}

// An API rule refuses with no cause: a create with a bare 400, an update as if the record were gone.
function summary({ status, message, fields }) {
  if (status === 404) return "Not saved. Your account may not change this record, or it is gone.";
  if (!/^Failed to (create|update) record\.$/.test(message)) return message;
  return Object.keys(fields ?? {}).length
    ? "Not saved. Correct the marked fields."
    : "Not saved. The app's rules may not let your account do this.";
}

function showError(error, fields, problem, id) {
  const messages = new Map(
    Object.entries(error.fields ?? {}).map(([name, found]) => [
      name,
      found.message ?? "Invalid value.",
    ]),
  );
  for (const field of fields) {
    field.showError(messages.get(field.name));
    messages.delete(field.name);
  }
  const elsewhere = [...messages].map(([name, message]) =>
    h("p", {}, `${humanize(name)}: ${message}`),
  );
  const reload =
    id &&
    error.status === 409 &&
    h(
      "button",
      { type: "button", onclick: () => location.reload() },
      "Discard my changes and reload",
    );
  const repeated = [...messages.values()].includes(error.message);
  fill(problem, notice("error", !repeated && h("p", {}, summary(error)), elsewhere, reload));
  const first = fields.find((field) => field.error.textContent)?.input.element ?? problem;
  first.focus({ preventScroll: true });
  first.scrollIntoView({ block: "center" });
}

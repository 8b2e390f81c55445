// The input for each type of field. An input has:
//
//   element, control   what to show, and the part of it that takes the label and the focus
//   state(), show(s)   what is typed or picked, as JSON, even if it is not valid yet
//   stateOf(value)     the state that shows a stored value
//   read()             the value for the record API. It throws if there is none

import { keepDigits } from "../api.js";
import { catalog, currencyKey, targetOf, valuesOf } from "../catalog.js";
import { debounce, fill, h, icon } from "../dom.js";
import { drawMarkdown, parseMarkdown } from "../markdown.js";
import { formatMoney, parseMoney, typedMoney } from "../money.js";
import { choiceLabel, parseDate } from "../values.js";
import { findChoices, offeredBy } from "./choices.js";
import { Picker } from "./picker.js";
import { fileInput, takesUploads, withUpload } from "./uploads.js";

const PROSE = /description|body|note|content|summary|detail|text|comment|message/;

// The context has the `row` that is edited, or `currency()` for an amount. For a relation it may
// have `create(table, text)`, which gives a new record's id, or else a `picker` of its own.
export function inputFor(column, value, context = {}) {
  const build = column.money ? moneyInput : column.pick ? pickInput : INPUTS[column.field];
  const input = (build ?? textInput)(column, context, value);
  input.control ??= input.element;
  input.show(input.stateOf(value, context.row));
  return input;
}

function typedInto(element, stateOf, read) {
  return { element, stateOf, read, state: () => element.value, show: (s) => (element.value = s) };
}

function textInput(column, _, value) {
  const isProse = column.text ? column.text !== "line" : PROSE.test(column.name);
  const wide = isProse || column.field === "editor" || /[\r\n]/.test(value ?? "");
  const element = wide ? h("textarea", { rows: 4 }) : h("input", { autocomplete: "off" });
  if (["email", "url"].includes(column.field)) element.inputMode = column.field;
  if (column.isCurrency)
    Object.assign(element, { autocapitalize: "characters", className: "caps" });
  const stateOf = (stored) => String(stored ?? "").replace(/\r\n?/g, "\n");
  const read = () => (column.isCurrency ? element.value.trim().toUpperCase() : element.value);
  const input = { ...typedInto(element, stateOf, read), wide };
  return column.text === "markdown" ? withPreview(input) : input;
}

function withPreview(input) {
  const shown = h("div", { class: "card padded" });
  async function update() {
    const text = input.state();
    const content = await parseMarkdown([text]).then(
      ([tokens]) => drawMarkdown(tokens),
      (error) => error.message,
    );
    if (text === input.state()) fill(shown, content);
  }
  const preview = h("details", { ontoggle: update }, h("summary", {}, "Preview"), shown);
  input.element.oninput = debounce(() => preview.open && update(), 300);
  return { ...input, control: input.element, element: h("div", {}, input.element, preview) };
}

function numberInput() {
  const element = h("input", { type: "number", step: "any" });
  const read = () => {
    if (element.validity.badInput) throw new Error("Must be a number.");
    return element.value === "" ? null : Number(element.value);
  };
  return typedInto(element, (value) => String(value ?? ""), read);
}

function moneyInput(column, { row, currency = () => row?.[currencyKey(column)] }) {
  const control = h("input", { inputmode: "decimal", autocomplete: "off" });
  const understood = h("output");
  const read = () => (control.value.trim() ? parseMoney(control.value, currency()) : null);
  function refresh() {
    try {
      fill(understood, formatMoney(read(), currency()) ?? currency());
    } catch {
      fill(understood, currency());
    }
  }
  control.addEventListener("input", refresh);
  return {
    element: h("div", { class: "amount" }, control, understood),
    control,
    stateOf: (minor, stored) =>
      minor ? typedMoney(minor, stored?.[currencyKey(column)] ?? currency()) : "",
    state: () => control.value,
    show(text) {
      control.value = text;
      refresh();
    },
    read,
    refresh,
    format: (minor) => formatMoney(minor, currency()) ?? typedMoney(minor),
  };
}

function boolInput() {
  const element = h("input", { type: "checkbox" });
  const state = () => element.checked;
  return { element, state, read: state, stateOf: Boolean, show: (on) => (element.checked = on) };
}

// A day is stored as midnight UTC. A moment is typed in the reader's time zone.
function dateInput(column) {
  const isDay = column.date === "day";
  const element = h("input", { type: isDay ? "date" : "datetime-local" });
  element.max = isDay ? "9999-12-31" : "9999-12-31T23:59";
  function stateOf(value) {
    const date = parseDate(value ?? "");
    if (Number.isNaN(date.getTime())) return "";
    const shown = isDay ? date : new Date(date - date.getTimezoneOffset() * 60000);
    return shown.toISOString().slice(0, isDay ? 10 : 16);
  }
  function read() {
    if (element.validity.badInput)
      throw new Error(`Give the whole date${isDay ? "" : " and time"}.`);
    return element.value && new Date(element.value).toISOString().replace("T", " ");
  }
  return typedInto(element, stateOf, read);
}

function jsonInput() {
  const element = h("textarea", { rows: 4, class: "code", spellcheck: "false" });
  const read = () => {
    try {
      return element.value.trim() ? JSON.parse(element.value, keepDigits) : null;
    } catch {
      throw new Error("Must be valid JSON.");
    }
  };
  return { ...typedInto(element, (value) => String(value ?? ""), read), wide: true };
}

function selectInput(column) {
  if (column.multiple) return checkboxes(column);
  const element = h("select");
  function show(chosen) {
    // What is chosen stays on offer, so that saving never drops it unseen.
    const offered = [...(column.neverBlank ? [] : [""]), ...column.values];
    const values = offered.includes(chosen) ? offered : [chosen, ...offered];
    const option = (value) => h("option", { value }, choiceLabel(value) || "—");
    fill(element, values.map(option)).value = chosen;
  }
  const state = () => element.value;
  return { element, show, state, read: state, stateOf: (value) => value ?? "" };
}

function checkboxes(column) {
  const element = h("div", { class: "choices", role: "group", tabindex: -1 });
  let chosen = [];
  function checkbox(value) {
    const onchange = ({ target }) => {
      chosen = target.checked ? [...chosen, value] : chosen.filter((other) => other !== value);
    };
    const box = h("input", { type: "checkbox", checked: chosen.includes(value), onchange });
    return h("label", { class: "choice" }, box, choiceLabel(value));
  }
  function show(values) {
    chosen = values;
    fill(element, [...new Set([...column.values, ...chosen])].map(checkbox));
  }
  const state = () => chosen;
  return { element, wide: true, show, state, read: state, stateOf: (v) => valuesOf(column, v) };
}

function pickerInput(picker) {
  return {
    element: picker.element,
    control: picker.control,
    wide: picker.multiple,
    stateOf: (value) => valuesOf({ multiple: picker.multiple }, value),
    state: () => picker.ids,
    show: (ids) => (picker.ids = ids),
    read: () => (picker.multiple ? picker.read() : (picker.read()[0] ?? "")),
  };
}

// A JSON field that holds a list of ids.
function pickInput(column) {
  const options = { title: column.title, multiple: true, condition: () => column.choices };
  const addresses = column.orEmail && "any";
  return pickerInput(new Picker(catalog.tables.get(column.pick), { ...options, addresses }));
}

function relationInput(column, { create, picker: own }, value) {
  if (own) return pickerInput(own);
  const target = targetOf(column);
  if (!target) return idInput(column);
  const canCreate = create && target.writes.includes("create");
  const picker = new Picker(target, {
    title: column.title,
    multiple: column.multiple,
    condition: () => offeredBy(column),
    create: canCreate && ((text) => create(target, text)),
    addresses: column.byAddress && "account",
  });
  const input = pickerInput(picker);
  if (create && !column.multiple && takesUploads(target)) {
    return withUpload(input, picker, column.title);
  }
  if (create && column.required && !value) offerTheFirst(picker, canCreate);
  return input;
}

// A required relation with nothing to pick would be a dead end.
async function offerTheFirst(picker, canCreate) {
  const { table } = picker;
  const choices = await findChoices(table, picker.condition(), "").catch(() => null);
  if (choices?.length !== 0) return;
  const button = { type: "button", class: "link", onclick: () => picker.createOne() };
  const offer = h(
    "p",
    { class: "help" },
    "There is nothing to pick yet. ",
    canCreate && h("button", button, icon("plus"), `New ${table.singular}`),
  );
  picker.element.append(offer);
  picker.element.addEventListener("change", () => picker.ids.length && offer.remove());
}

// For a relation to a table that SQL cannot read.
function idInput(column) {
  const element = h("input", { placeholder: column.byAddress ? "Email address" : "Record ID" });
  const read = () =>
    column.multiple ? (element.value.match(/[^\s,]+/g) ?? []) : element.value.trim();
  return typedInto(element, (value) => valuesOf(column, value).join(" "), read);
}

const INPUTS = {
  number: numberInput,
  bool: boolInput,
  date: dateInput,
  json: jsonInput,
  geoPoint: jsonInput,
  select: selectInput,
  relation: relationInput,
  file: fileInput,
};

// The control for each field type: `{ element, read }`, where `read` gives what the API takes.

import { select } from "../api.js";
import { anyCase, targetOf, valuesOf } from "../catalog.js";
import { debounce, fill, h } from "../dom.js";
import { choiceLabel, parseDate } from "../values.js";

const CHOICES_LISTED = 100;
const PROSE = /description|body|note|content|summary|detail|text|comment|message/;

export async function inputFor(column, value, labels) {
  const build = INPUTS[column.field] ?? textInput;
  return build(column, value, labels);
}

function textInput(column, value) {
  const text = String(value ?? "");
  const long = column.field === "editor" || PROSE.test(column.name) || /[\r\n]/.test(text);
  const element = long ? h("textarea", { rows: 4 }) : h("input");
  if (["email", "url"].includes(column.field)) element.inputMode = column.field;
  element.value = text;
  return { element, read: () => element.value };
}

function numberInput(_, value) {
  const element = h("input", { type: "number", step: "any", value });
  const read = () => {
    if (element.validity.badInput) throw new Error("Must be a number.");
    return element.value === "" ? null : Number(element.value);
  };
  return { element, read };
}

function boolInput(_, value) {
  const element = h("input", { type: "checkbox", checked: Boolean(value) });
  return { element, read: () => element.checked };
}

// A day is stored as midnight UTC; a moment is shown in the reader's time zone.
function dateInput(column, value) {
  const isDay = value ? value.endsWith("00:00:00.000Z") : !column.name.endsWith("_at");
  const element = h("input", { type: isDay ? "date" : "datetime-local" });
  const date = parseDate(value ?? "");
  if (!Number.isNaN(date.getTime())) {
    const shown = isDay ? date : new Date(date - date.getTimezoneOffset() * 60000);
    element.value = shown.toISOString().slice(0, isDay ? 10 : 16);
  }
  const read = () => {
    if (element.validity.badInput) throw new Error("Must be a whole date.");
    return element.value && new Date(element.value).toISOString().replace("T", " ");
  };
  return { element, read };
}

function jsonInput(_, value) {
  const element = h("textarea", { rows: 4, class: "code", spellcheck: "false" });
  element.value = value ?? "";
  const read = () => {
    try {
      return element.value.trim() ? JSON.parse(element.value, keepDigits) : null;
    } catch {
      throw new Error("Must be valid JSON.");
    }
  };
  return { element, read };
}

// A double would change a long number, such as an outside id, that the person never touched.
function keepDigits(_key, value, context) {
  const inexact = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return inexact && context?.source ? JSON.rawJSON(context.source) : value;
}

// One of many as a menu, several of many as checkboxes. Choices are [value, label] pairs.
function choiceInput(column, chosen) {
  const element = column.multiple ? h("div", { class: "choices", role: "group" }) : h("select");
  const toggle = (value) => {
    chosen = chosen.includes(value)
      ? chosen.filter((other) => other !== value)
      : [...chosen, value];
  };
  const checkbox = ([value, label]) => {
    const box = h("input", { type: "checkbox", checked: chosen.includes(value) });
    box.addEventListener("change", () => toggle(value));
    return h("label", { class: "choice" }, box, label);
  };
  const option = ([value, label]) =>
    h("option", { value, selected: chosen.includes(value) }, label);
  if (!column.multiple) element.onchange = () => (chosen = [element.value].filter(Boolean));
  const known = new Map();
  function offer(choices) {
    for (const [value, label] of choices) known.set(value, label);
    // What is chosen stays on offer, so that saving never drops it unseen.
    const kept = chosen.filter((value) => !choices.some(([other]) => other === value));
    const all = [...kept.map((value) => [value, known.get(value) ?? value]), ...choices];
    fill(element, column.multiple ? all.map(checkbox) : [["", "—"], ...all].map(option));
  }
  return { element, offer, read: () => (column.multiple ? chosen : (chosen[0] ?? "")) };
}

function selectInput(column, value) {
  const input = choiceInput(column, valuesOf(column, value));
  input.offer(column.values.map((choice) => [choice, choiceLabel(choice)]));
  return input;
}

async function relationInput(column, value, labels) {
  const target = targetOf(column);
  const ids = valuesOf(column, value);
  if (!target) {
    const element = h("input", { value: ids.join(" "), placeholder: "Record ID" });
    const read = () =>
      column.multiple ? (element.value.match(/[^\s,]+/g) ?? []) : element.value.trim();
    return { element, read };
  }
  const input = choiceInput(column, ids);
  input.offer(ids.map((id) => [id, labels[`${target.name}/${id}`] ?? id]));
  async function find(text) {
    const rows = await select(
      `SELECT id, ${target.labelSql} AS shown FROM ${target.sql} WHERE shown GLOB ? OR id = ?
       ORDER BY shown COLLATE NOCASE LIMIT ${CHOICES_LISTED}`,
      [anyCase(text), text],
    );
    if (text === filter.value) input.offer(rows.map(({ id, shown }) => [id, shown]));
    return rows.truncated || rows.length === CHOICES_LISTED;
  }
  const filter = h("input", {
    type: "search",
    placeholder: "Type to narrow the choices",
    "aria-label": `Find in ${target.title}`,
    oninput: debounce(() => find(filter.value), 200),
  });
  const thereAreMore = await find("");
  return { ...input, extra: thereAreMore && filter };
}

// `read` gives the stored files to keep; `uploads` gives the new ones.
function fileInput(column, value) {
  const stored = valuesOf(column, value);
  const kept = choiceInput({ multiple: true }, stored);
  kept.offer(stored.map((name) => [name, `Keep ${name}`]));
  const element = h("input", { type: "file", multiple: Boolean(column.multiple) });
  const uploads = () => [...element.files];
  const read = () => (!column.multiple && uploads().length ? [] : kept.read());
  return { element, extra: stored.length > 0 && kept.element, read, uploads };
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

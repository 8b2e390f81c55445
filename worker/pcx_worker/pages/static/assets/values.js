// Shows one stored value according to its field type.

import { currencyKey, targetOf, valuesOf } from "./catalog.js";
import { download, h, icon, toast } from "./dom.js";
import { fileUrl } from "./files.js";
import { formatMoney } from "./money.js";
import { href } from "./routes.js";

// Words with a customary colour. Any other choice takes one that says neither good nor bad.
const TONES = [
  ["good", /^(done|completed?|won|paid|approved|signed|published|resolved|accepted)$/],
  ["bad", /^(urgent|bug|lost|failed|rejected|declined|blocks|delete|void)$/],
  ["warm", /^(high|pending|submitted|in_review)$/],
  ["plain", /^(todo|low|medium|draft|closed|archived|cancelled|other)$/],
];
const OTHER_TONES = ["blue", "teal", "violet"];
// What the server adds to the name of an upload.
const STORED_SUFFIX = /_[a-z0-9]{10}(?=(\.\w+)*$)/;

export function showValue({ table, column, row, labels }) {
  const values = valuesOf(column, row[column.name]);
  if (!values.length) return h("span", { class: "faint" }, "—");
  const show = column.money ? showMoney : (SHOW[column.field] ?? String);
  const shown = values.map((value) => show(value, { table, column, row, labels }));
  return shown.length > 1 ? h("span", { class: "many" }, shown) : shown[0];
}

export function parseDate(text) {
  return new Date(text.replace(" ", "T"));
}

// A day is stored as midnight UTC, and must not shift with the reader's time zone.
export function showDate(text, { column } = {}) {
  const date = parseDate(text);
  if (Number.isNaN(date.getTime())) return text;
  const options = column?.date === "day" ? { timeZone: "UTC" } : { timeStyle: "short" };
  const shown = date.toLocaleString(undefined, { dateStyle: "medium", ...options });
  return h("time", { datetime: date.toISOString(), title: text }, shown);
}

export function choiceLabel(value) {
  return value.replaceAll("_", " ");
}

function showChoice(value, { column }) {
  const tone =
    TONES.find(([, words]) => words.test(value))?.[0] ??
    OTHER_TONES.at(column.values.indexOf(value) % OTHER_TONES.length);
  return h("span", { class: `badge ${tone}`, title: value }, choiceLabel(value));
}

function showMoney(minor, { column, row }) {
  return formatMoney(minor, row[currencyKey(column)]) ?? `${minor} minor units`;
}

function showRelation(id, { column, labels }) {
  const target = targetOf(column);
  const label = target && labels[`${target.name}/${id}`];
  if (label) return h("a", { href: href([target.name, id]) }, label);
  if (!target) return h("code", {}, id);
  return h("span", { class: "muted", title: id }, "Not visible to you");
}

function showFile(name, { table, row }) {
  async function save() {
    try {
      const url = await fileUrl(table, row.id, name, { download: 1 });
      if (!(await fetch(url, { method: "HEAD" })).ok) throw new Error("You cannot open this file.");
      download(url, name);
    } catch (error) {
      toast(error.message);
    }
  }
  return h(
    "button",
    { class: "link", type: "button", onclick: save },
    icon("download"),
    name.replace(STORED_SUFFIX, ""),
  );
}

const SHOW = {
  bool: (value) => (value ? "Yes" : h("span", { class: "muted" }, "No")),
  number: (value) =>
    typeof value === "number" && Math.abs(value) >= 10000
      ? value.toLocaleString(undefined, { maximumFractionDigits: 20 })
      : String(value),
  date: showDate,
  autodate: showDate,
  select: showChoice,
  relation: showRelation,
  file: showFile,
  url: (url) =>
    /^https?:\/\//i.test(url)
      ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, url)
      : url,
  json: (text) => h("code", { class: "json" }, String(text)),
};

// Puts the entries of the history, and the steps and conflicts of an undo, into words.
//
// They get what the reader may see from a `source`:
//
//   table(name)               a table, with `title`, `label` and `column(name)`
//   accounts                  the name of the table that names accounts
//   loadRecords(table, ids)   rows with `id`, `name` and the currencies of their amounts
//   addressOf(table, id)      the address of a record's page
//   mayUndo(entry)            whether to offer an undo

import { toJson } from "../api.js";
import { catalog, currencyKey, humanize, isBlank, isManaged } from "../catalog.js";
import { h } from "../dom.js";
import { choiceLabel, showValue } from "../values.js";

// By convention, the table with the id and the name of each account.
export const DIRECTORY = "user_directory";
const LONGEST_QUOTE = 80;
const TEXT_FIELDS = ["text", "editor", "email", "url", "file", "json", "geoPoint"];
const CONFLICTS = {
  "in use": "other records point at it now",
  deleted: "it has been deleted since",
  undone: "this has been undone already",
};

// Every record and account that the items mention, keyed by "table/id".
export async function loadNames(source, items) {
  const wanted = new Map();
  function want(name, ids) {
    const table = source.table(name);
    if (table) wanted.set(table, [...(wanted.get(table) ?? []), ...ids.filter(Boolean)]);
  }
  for (const item of items) {
    want(item.collection, [item.record]);
    want(source.accounts, [item.account]);
    for (const values of [item.before, item.after, item.values]) {
      for (const [name, value] of Object.entries(values ?? {})) {
        want(source.table(item.collection)?.column(name)?.relation, [value].flat());
      }
    }
  }
  const records = {};
  for (const [table, ids] of wanted) {
    const rows = ids.length ? await source.loadRecords(table, [...new Set(ids)]) : [];
    for (const row of rows) records[`${table.name}/${row.id}`] = row;
  }
  return records;
}

// `records` is what `loadNames` gave for the items.
export class Words {
  constructor(source, records, items) {
    this.source = source;
    this.records = records;
    this.items = items;
  }

  account(id) {
    if (!id) return "The app";
    if (id === catalog.account.id) return "You";
    return this.records[`${this.source.accounts}/${id}`]?.name || "Another account";
  }

  // Such as "APP-7: priority from low to high".
  entry(entry) {
    return [this.#subject(entry, entry.action !== "update"), ": ", this.deed(entry)];
  }

  deed(entry) {
    if (entry.action !== "update") return `${entry.action}d`;
    const columns = this.#columns(entry, entry.fields);
    if (!columns.length) return "saved";
    if (!entry.after) return `${columns.map(inSentence).join(", ")} changed`;
    return joined(columns.map((column) => this.#difference(entry, column)));
  }

  step(step) {
    const subject = this.#subject(step, step.action !== "update");
    if (step.action === "create") return [subject, ": will be restored"];
    if (step.action === "delete") return [subject, ": will be deleted"];
    const parts = this.#columns(step, Object.keys(step.values)).map((column) =>
      isBlank(step.values[column.name])
        ? `${inSentence(column)} will be cleared`
        : [inSentence(column), " back to ", this.#value(step, column, step.values)],
    );
    return [subject, ": ", parts.length ? joined(parts) : "will be put back"];
  }

  conflict(conflict) {
    const fields = this.#columns(conflict, conflict.fields).map(inSentence).join(", ");
    const changed = conflict.reason === "changed" && fields && `${fields} changed again since`;
    return [
      this.#subject(conflict),
      ": ",
      changed || CONFLICTS[conflict.reason] || conflict.message,
    ];
  }

  #subject({ collection, record }, withTable) {
    if (!collection) return "A record that you cannot see";
    const title = this.source.table(collection)?.title ?? humanize(collection);
    const name = this.#name(collection, record);
    if (!name) return `A record of ${title}`;
    return [name, withTable && h("span", { class: "muted" }, ` in ${title}`)];
  }

  // A record that is gone goes by the name that the history has for it.
  #name(collection, id) {
    const table = this.source.table(collection);
    const present = this.records[`${collection}/${id}`];
    if (present) return h("a", { href: this.source.addressOf(table, id) }, brief(present.name));
    const former = this.items
      .filter((item) => item.collection === collection && item.record === id)
      .flatMap((item) => [item.after, item.before, item.values])
      .map((values) => values?.key || values?.[table?.label?.name])
      .find(Boolean);
    return former && h("strong", {}, brief(former));
  }

  #columns({ collection }, names) {
    const table = this.source.table(collection);
    const unknown = (name) => ({ name, title: humanize(name), field: "text" });
    return names.map((name) => table?.column(name) ?? unknown(name)).filter((c) => !isManaged(c));
  }

  #difference(entry, column) {
    const name = inSentence(column);
    // The history keeps no password.
    if (!(column.name in entry.after)) return `${name} changed`;
    const [before, after] = [entry.before, entry.after].map(
      (values) => !isBlank(values?.[column.name]) && this.#value(entry, column, values),
    );
    if (before && after) return [name, " from ", before, " to ", after];
    return after
      ? [name, " set to ", after]
      : [name, " cleared", before && [" (was ", before, ")"]];
  }

  #value({ collection, record }, column, values) {
    const table = this.source.table(collection);
    const currency = values[column.currency] && { [currencyKey(column)]: values[column.currency] };
    const context = { ...this.records[`${collection}/${record}`], ...values, ...currency };
    const show = (value) => {
      if (column.field === "relation") return this.#name(column.relation, value) || "a record";
      if (column.field === "select") return h("strong", {}, choiceLabel(value));
      if (TEXT_FIELDS.includes(column.field)) return quote(value);
      const row = { ...context, [column.name]: value };
      return h("strong", {}, showValue({ table, column, row, labels: {} }));
    };
    const value = values[column.name];
    return column.multiple ? joined(value.map(show), ", ") : show(value);
  }
}

// "Due date" becomes "due date", and "URL" stays.
function inSentence({ title }) {
  return title.replace(/^\p{Lu}(?!\p{Lu})/u, (letter) => letter.toLowerCase());
}

function joined(parts, separator = "; ") {
  return parts.map((part, index) => [index > 0 && separator, part]);
}

function brief(text) {
  const letters = [...String(text).slice(0, 2 * LONGEST_QUOTE + 2)];
  return letters.length > LONGEST_QUOTE ? `${letters.slice(0, LONGEST_QUOTE).join("")}…` : text;
}

// Long text is cut, with a button for all of it.
function quote(value) {
  const text = typeof value === "string" ? value : toJson(value);
  const shown = h("q", { tabindex: -1 }, brief(text));
  function expand({ target }) {
    shown.textContent = text;
    shown.focus();
    target.remove();
  }
  const more = h("button", { type: "button", class: "link more", onclick: expand }, "show all");
  return [shown, brief(text) !== text && more];
}

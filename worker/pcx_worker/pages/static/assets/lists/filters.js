// A list's filters: a chip for each, and the dialog that sets one.

import { select } from "../api.js";
import { catalog, literal, loadLabels, targetOf } from "../catalog.js";
import { closeButton, labelled, openDialog } from "../dialog.js";
import { debounce, fill, h, icon, notice } from "../dom.js";
import { choiceLabel } from "../values.js";
import { filterKey, isRanged, listedIn, parseTest } from "./query.js";

const CHOICES_LISTED = 30;

// The names of the records that the filters name.
export function loadFilterLabels(filters) {
  const relations = filters.filter(({ column }) => targetOf(column));
  const rows = relations.map(({ column, body }) => ({
    [column.name]: JSON.stringify(listedIn(column, body)),
  }));
  const columns = relations.map(({ column }) => ({ ...column, multiple: true }));
  return loadLabels(columns, rows);
}

export function filterChips(list, labels, change) {
  const declared = list.declaredFilters.map((filter) =>
    h("span", { class: "chip fixed" }, inWords(filter, labels)),
  );
  const own = list.ownFilters.map((filter) => {
    const [key, words] = [filterKey(filter.column), inWords(filter, labels)];
    const edit = () => openFilter(list, change, filter.column);
    const remove = () => change({ [key]: "" });
    return h(
      "span",
      { class: "chip" },
      h("button", { "data-key": key, onclick: edit }, words),
      h("button", { "aria-label": `Remove the filter ${words}`, onclick: remove }, icon("close")),
    );
  });
  return declared.length + own.length > 0 && h("div", { class: "chips" }, declared, own);
}

function inWords({ column, not, body }, labels) {
  const is = `${column.title} ${not ? "is not" : "is"}`;
  if (column.field === "bool")
    return `${column.title}: ${(body === "false") === not ? "yes" : "no"}`;
  if (body === "*") return `${column.title} ${not ? "is" : "is not"} empty`;
  if (body.startsWith("~")) {
    return `${column.title} ${not ? "does not contain" : "contains"} “${body.slice(1)}”`;
  }
  if (isRanged(column)) {
    const [from, to = from] = body.split("..");
    if (from === to) return `${is} ${from}`;
    return [is, from && `from ${from}`, to && `up to ${to}`].filter(Boolean).join(" ");
  }
  const name = (value) =>
    labels[`${column.relation}/${value}`] ?? (column.values ? choiceLabel(value) : value);
  return `${is} ${listedIn(column, body).map(name).join(" or ")}`;
}

export function openFilter(list, change, first) {
  const columns = [...new Set([...list.columns, ...list.table.columns, ...list.table.computed])];
  const option = (value, title) => h("option", { value }, title);
  const which = h(
    "select",
    { "aria-label": "Column", onchange: showColumn },
    columns.map((column) => option(column.name, column.title)),
  );
  const how = h("select", { "aria-label": "Condition", onchange: showValue });
  const value = h("div");
  let column, input;

  function showColumn() {
    column = list.table.column(which.value);
    const { not, body } = parseTest(list.state[filterKey(column)] ?? "");
    const conditions = conditionsOf(column);
    fill(
      how,
      Object.entries(conditions).map(([prefix, title]) => option(prefix, title)),
    );
    const operator = body.match(/^(~|=|\*$|true$|false$)/)?.[0] ?? "";
    const current = (not ? "!" : "") + operator;
    if (current in conditions) how.value = current;
    input = inputOf(column, body.slice(operator.length));
    fill(value, input.element);
    showValue();
  }
  function showValue() {
    value.hidden = /\*|true|false/.test(how.value);
  }
  function onsubmit(event) {
    event.preventDefault();
    const typed = value.hidden ? "" : input.read();
    change({ [filterKey(column)]: value.hidden || typed ? how.value + typed : "" });
    dialog.close();
  }

  which.value = (first ?? columns.find((each) => each.values) ?? columns[0]).name;
  showColumn();
  const dialog = openDialog(
    "Filter",
    h(
      "form",
      { class: "stack filter", onsubmit },
      h("div", { class: "pair" }, which, how),
      value,
      h(
        "div",
        { class: "actions" },
        closeButton("Cancel"),
        h("button", { class: "primary" }, "Apply"),
      ),
    ),
  );
}

// The start of a test, and its words.
function conditionsOf(column) {
  const blank = { "!*": "is empty", "*": "is not empty" };
  if (column.field === "bool") return { true: "is yes", false: "is no" };
  if (isRanged(column)) return { "": "is between", "!": "is not between", ...blank };
  if (column.values?.length || column.field === "relation") {
    return { "": "is", "!": "is not", ...blank };
  }
  return { "~": "contains", "!~": "does not contain", "=": "is", "!=": "is not", ...blank };
}

function inputOf(column, body) {
  if (isRanged(column)) return rangeInput(column, body);
  const chosen = new Set(body ? listedIn(column, body) : []);
  const read = () => [...chosen].join(",");
  if (targetOf(column)) return { element: recordChoices(column, chosen), read };
  if (column.values?.length) {
    const boxes = column.values.map((value) => checkbox(chosen, value, choiceLabel(value)));
    return { element: h("div", { class: "options", role: "group" }, boxes), read };
  }
  const placeholder = column.field === "relation" && "Record ID, or me";
  const element = h("input", { "aria-label": "Value", maxlength: 200, value: body, placeholder });
  return { element, read: () => element.value };
}

function rangeInput(column, body) {
  const [from, to = from] = body.split("..");
  const type = column.date ? "date" : "number";
  const ends = [from, to].map((value) => h("input", { type, value, step: !column.date && "any" }));
  const fields = ["From", "To"].map((title, i) => labelled(title, ends[i]));
  const read = () =>
    ends
      .map((end) => end.value)
      .join("..")
      .replace(/^\.\.$/, "");
  return { element: h("div", { class: "pair" }, fields), read };
}

function checkbox(chosen, value, ...title) {
  const onchange = ({ target }) => (target.checked ? chosen.add(value) : chosen.delete(value));
  const box = h("input", { type: "checkbox", checked: chosen.has(value), onchange });
  return h("label", { class: "choice" }, box, title);
}

function recordChoices(column, chosen) {
  const table = targetOf(column);
  const options = h("div", { class: "options", role: "group" });
  async function load(text) {
    const me = `id = ${literal(catalog.account.id)}`;
    const kept = `${me} OR id IN (${[...chosen].map(literal)})`;
    const rows = await select(
      `SELECT iif(${me}, 'me', id) AS "its value", ${table.labelSql} AS "its name",
         ${table.hintSql} AS "its hint" FROM ${table.sql}
       WHERE ${kept} OR instr(fold("its name" || ' ' || "its hint"), fold(?))
       ORDER BY ${me} DESC, (${kept}) DESC, ${table.orderSql()} LIMIT ${CHOICES_LISTED}`,
      [text],
    );
    const choice = ({ "its value": value, "its name": name, "its hint": hint }) =>
      checkbox(chosen, value, value === "me" ? "Me" : name, h("span", { class: "muted" }, hint));
    const more = rows.length === CHOICES_LISTED && h("p", { class: "help" }, "Type to find more.");
    return [rows.map(choice), more];
  }
  async function find() {
    const text = search.value;
    const found = await load(text).catch((error) => notice("error", error.message));
    if (text === search.value) fill(options, found);
  }
  const search = h("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": `Find in ${table.title}`,
    oninput: debounce(find, 200),
  });
  find();
  return h("div", { class: "stack" }, search, options);
}

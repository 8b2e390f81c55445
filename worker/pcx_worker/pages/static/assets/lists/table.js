// A list as a table, with sorting and pages.

import { actionButton, actionColumnsSql, actionsOn } from "../actions.js";
import { quoted, select } from "../api.js";
import { catalog, LABEL, loadLabels, truthSql } from "../catalog.js";
import { h, icon, notice } from "../dom.js";
import { addRights } from "../rights.js";
import { href } from "../routes.js";
import { showValue } from "../values.js";
import { pageNumber, pager, scrollFrame } from "./controls.js";
import { briefColumnsSql, INACTIVE } from "./query.js";

const PAGE_SIZE = 50;
const MAX_PAGE = 1e9;
const BOLD = "is bold";

export async function loadTable(list, number = pageNumber(list.state.page)) {
  const { table, view, columns, fromSql } = list;
  const order = table.orderSql(list.sort);
  const size = Math.min(PAGE_SIZE, catalog.limits.maxRows);
  const offset = (Math.min(number, MAX_PAGE) - 1) * size;
  const values = [
    ...briefColumnsSql(table, columns),
    ...(view.bold ? [`${truthSql(view.bold)} AS ${quoted(BOLD)}`] : []),
    ...(view.actions ? actionColumnsSql(table) : []),
  ];
  const rows = await select(
    `SELECT ${values} ${fromSql} ORDER BY ${order} LIMIT ${size} OFFSET ${offset}`,
  );
  // Counting repeats a search, so it is left out when the first page holds everything.
  const isWhole = !offset && rows.length < size && !rows.truncated;
  const [{ total }] = isWhole
    ? [{ total: rows.length }]
    : await select(`SELECT count(*) AS total ${fromSql}`);
  const pages = Math.max(1, Math.ceil(total / size));
  if (number > pages) return loadTable(list, pages);
  if (view.actions) await addRights(table, rows);
  const labels = await loadLabels(columns, rows);
  return { columns, rows, cut: rows.truncated, labels, total, number, pages, offset };
}

export function drawTable(list, page, change) {
  const { columns, rows, total, offset } = page;
  const link = linkColumn(list, columns);
  const headings = columns.map((column) => heading(column, list.sort?.[0], change));
  const hasTools = list.table.hasIds && (!link || list.view.actions);
  const range = `${offset + 1}–${offset + rows.length} of ${total.toLocaleString()}`;
  return [
    page.cut && notice("warning", "This page is too large to show in full."),
    scrollFrame(
      list.title,
      "card",
      h(
        "table",
        { class: "records" },
        h("thead", {}, h("tr", {}, headings, hasTools && h("td"))),
        h(
          "tbody",
          {},
          rows.map((row) => drawRow(list, { ...page, link, hasTools }, row)),
        ),
      ),
    ),
    pager(range, page, (to) => change({ page: to })),
  ];
}

// The column whose value leads to the record: its name, or else the first of those declared.
export function linkColumn({ table, view }, columns) {
  if (!table.hasIds) return undefined;
  if (columns.includes(table.label)) return table.label;
  return view.columns || table.display.columns ? columns[0] : undefined;
}

export function recordLink({ table, column, row, labels }) {
  const isBlank = row[column.name] === "" || row[column.name] == null;
  const text = isBlank
    ? row[LABEL]
    : h("span", {}, showValue({ table, column, row, labels })).textContent;
  return h("a", { class: "name", href: href([table.name, row.id]) }, text);
}

// Makes a click anywhere on a row or a card open its record.
export function opening(table, row) {
  return ({ target }) => {
    const isFree = !target.closest("a, button, select") && getSelection().isCollapsed;
    if (isFree) location = href([table.name, row.id]);
  };
}

function heading(column, sort, change) {
  const direction = { [column.name]: "ascending", [`-${column.name}`]: "descending" }[sort];
  const next = direction === "ascending" ? `-${column.name}` : column.name;
  return h(
    "th",
    { scope: "col", class: column.field, "aria-sort": direction },
    h(
      "button",
      { "data-key": `sort ${column.name}`, onclick: () => change({ sort: next }) },
      column.title,
      direction && icon(direction),
    ),
  );
}

function drawRow({ table, view }, { columns, labels, link, hasTools }, row) {
  const cells = columns.map((column) => {
    const value = (column === link ? recordLink : showValue)({ table, column, row, labels });
    return h("td", { class: column.field, "data-label": column.title }, value);
  });
  if (hasTools) {
    const offered = view.actions ? actionsOn(table, row) : [];
    const buttons = offered
      .filter(({ title }) => view.actions.includes(title))
      .map((action) => actionButton(table, row, action, "small"));
    // Without a name to click, a row still needs a link that the keyboard can reach.
    const open = !link && h("a", { href: href([table.name, row.id]) }, "Open");
    cells.push(h("td", { class: "tools" }, h("div", { class: "actions" }, buttons, open)));
  }
  const element = h(
    "tr",
    table.hasIds ? { class: "linked", onclick: opening(table, row) } : {},
    cells,
  );
  element.classList.toggle("inactive", Boolean(row[INACTIVE]));
  if (view.bold) element.classList.add(row[BOLD] ? "bold" : "light");
  return element;
}

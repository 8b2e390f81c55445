// The records that point at a record, as a card for each relation.

import { quoted, select } from "../api.js";
import {
  catalog,
  isEditable,
  isManaged,
  isTelling,
  loadLabels,
  loadRecord,
  oneOfSql,
  targetOf,
  truthSql,
} from "../catalog.js";
import { h, icon } from "../dom.js";
import { briefColumnsSql, filterKey, List } from "../lists/query.js";
import { linkColumn, recordLink } from "../lists/table.js";
import { href } from "../routes.js";
import { showDate, showValue } from "../values.js";

const ROWS_SHOWN = 8;
const COLUMNS_SHOWN = 4;
const [NAME, TOTAL] = ["its name", "its total"];

// The table and the relation that "table.relation" names.
export function referrerNamed(name) {
  const [table, column] = name.split(".");
  return { table: catalog.tables.get(table), column: catalog.tables.get(table).column(column) };
}

export async function loadRelated(table, id) {
  const isThread = ({ table: source, column }) =>
    table.display.threads?.some(
      (thread) => thread.table === source.name && thread.by === column.name,
    );
  const referrers =
    table.display.related?.map(referrerNamed) ??
    table.referrers.filter((referrer) => referrer.table.hasIds && !isThread(referrer));
  const groups = await Promise.all(referrers.map((referrer) => loadGroup(referrer, table, id)));
  // What people write comes before what the app derives from it.
  return table.display.related ? groups : groups.sort((a, b) => b.addable - a.addable);
}

async function loadGroup({ table, column }, owner, id) {
  const declared = table.named(table.display.columns) ?? [];
  const columns = declared.filter((other) => other !== column).slice(0, COLUMNS_SHOWN);
  const from = `FROM ${table.sql} WHERE ${oneOfSql(column, [id])} AND NOT ${table.inactiveSql}`;
  const values = [
    ...briefColumnsSql(table, [
      ...columns,
      ...(table.has("created") ? [table.column("created")] : []),
    ]),
    `${table.labelSqlWithout(column)} AS ${quoted(NAME)}`,
    `(SELECT count(*) ${from}) AS ${quoted(TOTAL)}`,
  ];
  const rows = await select(
    `SELECT ${values} ${from}
     ORDER BY ${table.orderSql(new List(table, null, {}).sort)} LIMIT ${ROWS_SHOWN}`,
  );
  const isFull = column.unique && rows.length > 0;
  let addable = isEditable(column) && table.writes.includes("create") && !isFull;
  const condition = column.addWhen ?? column.choices;
  if (addable && condition) {
    const row = await loadRecord(owner, id, [`${truthSql(condition)} AS "is open"`]);
    addable = Boolean(row?.["is open"]);
  }
  return { table, column, columns, rows, addable, labels: await loadLabels(columns, rows) };
}

export function drawRelated(groups, id) {
  const filled = groups.filter(({ rows }) => rows.length);
  const empty = groups.filter(({ rows, addable }) => addable && !rows.length);
  const offer = (group) =>
    h("a", { class: "button small", ...adding(group, id) }, icon("plus"), titleOf(group));
  return [
    filled.map((group) => card(group, id)),
    empty.length > 0 && h("div", { class: "actions offers" }, empty.map(offer)),
  ];
}

function titleOf({ table, column }) {
  if (column.listTitle) return column.listTitle;
  const siblings = table.columns.filter((c) => c.relation === column.relation && !isManaged(c));
  const isAmbiguous = siblings.length > 1 || column.relation === table.name;
  return isAmbiguous ? `${table.title} by ${column.title.toLowerCase()}` : table.title;
}

function adding(group, id) {
  const address = href([group.table.name, "-", "new"], { where: group.column.name, is: id });
  return { href: address, "aria-label": `Add to ${titleOf(group)}` };
}

function card(group, id) {
  const { table, column, rows, addable } = group;
  const whole = href([table.name], { [filterKey(column)]: id });
  const total = rows[0][TOTAL];
  return h(
    "section",
    { class: "card padded related" },
    h(
      "header",
      {},
      h("h2", {}, h("a", { href: whole }, titleOf(group))),
      h("span", { class: "badge plain" }, String(total)),
      addable && h("a", { class: "add", ...adding(group, id) }, "Add"),
    ),
    h(
      "ul",
      {},
      rows.map((row) => line(group, row)),
    ),
    total > rows.length && h("a", { class: "more", href: whole }, `See all ${total}`),
  );
}

function line({ table, columns, labels }, row) {
  if (!columns.length) {
    // A bare id would tell a reader nothing. The heading still leads to such rows.
    const name = row[NAME] ?? (row.created && showDate(row.created));
    return name && h("li", {}, h("a", { class: "name", href: href([table.name, row.id]) }, name));
  }
  const link = linkColumn({ table, view: {} }, columns);
  const isHidden = (column) =>
    targetOf(column) && !column.multiple && !labels[`${column.relation}/${row[column.name]}`];
  const facts = columns
    .filter((column) => column !== link && isTelling(row[column.name]) && !isHidden(column))
    .map((column) => {
      const value =
        column.field === "bool" ? column.title : showValue({ table, column, row, labels });
      return h("span", { title: column.title }, value);
    });
  const name = recordLink({ table, column: link, row, labels });
  return h("li", {}, name, h("span", { class: "facts" }, facts));
}

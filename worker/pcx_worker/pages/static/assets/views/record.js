// One record: its fields, and the records that point at it.

import { apiPath, select, send } from "../api.js";
import { containsSql, isEditable, isManaged, LABEL, loadLabels, loadRecord } from "../catalog.js";
import { emptyState, fill, h, notice, pageHeader, toast } from "../dom.js";
import { liveRegion } from "../live.js";
import { href, modulesFor } from "../routes.js";
import { showDate, showValue } from "../values.js";
import { drawWaterfall, loadWaterfall } from "./waterfall.js";

const RELATED_SHOWN = 5;
const LONGEST_TITLE = 120;

export function recordView(table, id) {
  const record = liveRegion(
    () => load(table, id),
    (data) => (data.row ? draw(table, data) : missingRecord(table)),
  );
  const added = modulesFor({ superusers: false }).map((m) => m.recordSection?.(table, id));
  return [record, added];
}

export function missingRecord(table) {
  return [
    pageHeader({ title: "Not found", parent: { title: table.title, href: href([table.name]) } }),
    emptyState("There is no such record", "It was deleted, or your account may not see it."),
  ];
}

async function load(table, id) {
  const row = await loadRecord(table, id);
  if (!row) return {};
  const related = [];
  for (const { table: source, column } of table.referrers.filter((r) => r.table.hasIds)) {
    const rows = await select(
      `SELECT id, ${source.labelSqlWithout(column)} AS label, count(*) OVER () AS total
       ${source.has("created") ? ", created" : ""} FROM ${source.sql}
       WHERE ${containsSql(column)} ORDER BY ${source.has("created") ? "created DESC," : ""} id
       LIMIT ${RELATED_SHOWN}`,
      [id],
    );
    // An empty card is still the way to add the first of a record's own parts.
    const addable = isEditable(column) && source.writes.includes("create");
    if (rows.length || (addable && column.required))
      related.push({ source, column, rows, addable });
  }
  const labels = await loadLabels(table.columns, [row]);
  // What people write comes before what the app derives from it, and empty cards come last.
  const rank = ({ rows, addable }) => (!rows.length ? 2 : addable ? 0 : 1);
  related.sort((a, b) => rank(a) - rank(b));
  return { row, related, labels, waterfall: await loadWaterfall(table, row) };
}

function draw(table, { row, related, labels, waterfall }) {
  const fields = (columns) =>
    h(
      "dl",
      {},
      columns.map((column) => [
        h("dt", { title: column.description }, column.title),
        h("dd", {}, showValue({ table, column, row, labels })),
      ]),
    );
  const title = row[table.label?.name] || row[LABEL];
  const isWhole = title.length <= LONGEST_TITLE && !title.includes("\n");
  const own = table.columns.filter((c) => !isManaged(c) && !(c === table.label && isWhole));
  return [
    pageHeader({
      title: title.length > LONGEST_TITLE ? `${title.slice(0, LONGEST_TITLE)}…` : title,
      parent: { title: table.title, href: href([table.name]) },
      actions: [
        table.writes.includes("delete") &&
          h(
            "button",
            { "data-key": "delete", onclick: () => confirmDelete(table, row.id) },
            "Delete",
          ),
        table.writes.includes("update") &&
          h("a", { class: "button primary", href: href([table.name, row.id, "edit"]) }, "Edit"),
      ],
    }),
    waterfall && drawWaterfall(waterfall),
    h(
      "div",
      { class: "columns" },
      h(
        "div",
        { class: "stack" },
        own.length > 0 && h("section", { class: "card padded" }, fields(own)),
        h(
          "div",
          { class: "related-cards" },
          related.map((group) => relatedCard(group, row.id)),
        ),
      ),
      h("section", { class: "card padded small" }, fields(table.columns.filter(isManaged))),
    ),
  ];
}

function relatedCard({ source, column, rows, addable }, id) {
  const filter = { where: column.name, is: id };
  const siblings = source.columns.filter((c) => c.relation === column.relation && !isManaged(c));
  const ambiguous = siblings.length > 1 || column.relation === source.name;
  const role = ambiguous && h("span", { class: "muted" }, ` by ${column.title.toLowerCase()}`);
  const add = href([source.name, "-", "new"], filter);
  // Bare ids would tell a reader nothing. The heading still leads to those rows.
  const named = rows.filter((row) => row.label || row.created);
  const name = (row) => row.label ?? showDate(row.created);
  const link = (row) => h("li", {}, h("a", { href: href([source.name, row.id]) }, name(row)));
  return h(
    "section",
    { class: "card padded related" },
    h(
      "header",
      {},
      h("h2", {}, h("a", { href: href([source.name], filter) }, source.title, role)),
      h("span", { class: "badge plain" }, String(rows[0]?.total ?? 0)),
      addable && h("a", { class: "add", href: add, "aria-label": `Add to ${source.title}` }, "Add"),
    ),
    h("ul", {}, named.map(link)),
  );
}

function confirmDelete(table, id) {
  const problem = h("div");
  async function remove() {
    try {
      await send("DELETE", apiPath("collections", table.name, "records", id));
    } catch (error) {
      fill(problem, notice("error", error.message));
      return;
    }
    dialog.close();
    location = href([table.name]);
    toast("Deleted");
  }
  const dialog = h(
    "dialog",
    { class: "card padded", "aria-label": "Delete this record?", onclose: () => dialog.remove() },
    h("h2", {}, "Delete this record?"),
    h("p", { class: "muted" }, "This cannot be undone."),
    problem,
    h(
      "div",
      { class: "actions" },
      h("button", { onclick: () => dialog.close() }, "Cancel"),
      h("button", { class: "danger", onclick: remove }, "Delete"),
    ),
  );
  document.body.appendChild(dialog).showModal();
}

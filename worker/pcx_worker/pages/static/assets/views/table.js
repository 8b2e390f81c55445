// One table as a list, with search, sorting, filters by relation, and pages.

import { quoted, select } from "../api.js";
import {
  anyCase,
  catalog,
  containsSql,
  currencyColumnsSql,
  humanize,
  isManaged,
  loadLabels,
  targetOf,
} from "../catalog.js";
import { debounce, emptyState, h, icon, notice, pageHeader } from "../dom.js";
import { liveRegion } from "../live.js";
import { href, remember } from "../routes.js";
import { showValue } from "../values.js";

const PAGE_SIZE = 50;
const BRIEF_COLUMNS = 7;
const MAX_SEARCH_WORDS = 8;
// SQLite limits the depth of an expression.
const MAX_SEARCHED_COLUMNS = 40;
const TEXT_FIELDS = ["text", "editor", "email", "url"];
const LONG_TEXT = /^(description|body|notes?|content|sql|details?)$|_(id|key)$|sha256/;

export function tableView(table, params) {
  const state = { ...params };
  const region = liveRegion(
    () => loadPage(table, state),
    (page) => drawPage(table, state, page, change),
  );
  function change(changes) {
    if (!region.isConnected) return;
    Object.assign(state, { page: "" }, changes);
    remember(href([table.name], state));
    region.refresh();
  }

  const search = h("input", {
    type: "search",
    placeholder: `Search ${table.title.toLowerCase()}`,
    "aria-label": "Search",
    maxlength: 200,
    value: state.q,
    oninput: debounce(() => change({ q: search.value }), 200),
  });
  const allColumns = h("input", {
    type: "checkbox",
    checked: Boolean(state.all),
    onchange: () => change({ all: allColumns.checked && "1", page: state.page }),
  });
  const create = href([table.name, "-", "new"], { where: state.where, is: state.is });
  return [
    pageHeader({
      title: table.title,
      actions:
        table.writes.includes("create") &&
        h("a", { class: "button primary", href: create }, icon("plus"), "New record"),
    }),
    h(
      "div",
      { class: "toolbar" },
      h("div", { class: "search" }, icon("search"), search),
      h("label", { class: "choice" }, allColumns, "All columns"),
    ),
    region,
  ];
}

// The name first, then short values; bookkeeping and long text come last, or only on request.
function visibleColumns(table, all) {
  const rank = (column) => {
    if (column.name === "key") return 0;
    if (column === table.label) return 1;
    if (column.name === "id") return 7;
    if (column.name === "updated" && table.has("created")) return 6;
    if (isManaged(column)) return column.field === "autodate" ? 5 : 6;
    const long = LONG_TEXT.test(column.name) || ["json", "editor"].includes(column.field);
    if (long) return 4;
    return column.relation === table.name ? 3 : 2;
  };
  const ranked = table.columns.toSorted((a, b) => rank(a) - rank(b));
  const inAmounts = table.columns.some((column) => column.money) && table.column("currency");
  const brief = ranked.filter((c, index) => index === 0 || (rank(c) < 6 && c !== inAmounts));
  // Rows without a name, as in a log, are told apart by their time.
  const time = table.label ? [] : brief.filter((column) => column.name === "created");
  return all ? ranked : [...new Set([...time, ...brief])].slice(0, BRIEF_COLUMNS);
}

function sorting(table, state) {
  const newestFirst = ["started_at", "created"].find((name) => table.has(name));
  const sort = state.sort || (newestFirst ? `-${newestFirst}` : "");
  return { column: table.column(sort.replace(/^-/, "")), descending: sort.startsWith("-") };
}

function orderSql(table, state) {
  const { column, descending } = sorting(table, state);
  const terms = column ? [`${sortKey(column)} COLLATE NOCASE ${descending ? "DESC" : "ASC"}`] : [];
  if (table.hasIds) terms.push("listed.id");
  return terms.length ? `ORDER BY ${terms.join(", ")}` : "";
}

// A relation sorts by the name that the list shows for it.
function sortKey(column) {
  const value = `listed.${quoted(column.name)}`;
  const target = !column.multiple && targetOf(column);
  return target ? `(SELECT ${target.labelSql} FROM ${target.sql} WHERE id = ${value})` : value;
}

function isLink(column) {
  return !column.multiple && !isManaged(column) && targetOf(column);
}

function matchSql(column, pattern, length) {
  // Ids are random letters, so only a whole id counts as a match.
  if (column.name === "id") return `(id GLOB ${pattern} AND length(id) = ${length})`;
  if (!isLink(column)) return `${quoted(column.name)} GLOB ${pattern}`;
  const target = targetOf(column);
  const named = `SELECT id FROM ${target.sql} WHERE ${target.labelSqlWithout(null)} GLOB ${pattern}`;
  return `${quoted(column.name)} IN (${named})`;
}

function whereSql(table, state) {
  const conditions = [];
  const params = [];
  const searched = table.columns
    .filter((column) => [...TEXT_FIELDS, "select", "file"].includes(column.field) || isLink(column))
    .slice(0, MAX_SEARCHED_COLUMNS);
  for (const word of (state.q?.match(/\S+/g) ?? []).slice(0, MAX_SEARCH_WORDS)) {
    const pattern = `?${params.push(anyCase(word))}`;
    const tests = searched.map((column) => matchSql(column, pattern, word.length));
    conditions.push(`(${tests.join(" OR ") || `${pattern} IS NULL`})`);
  }
  if (table.has(state.where)) {
    conditions.push(containsSql(table.column(state.where)));
    params.push(state.is ?? "");
  }
  return { where: conditions.length ? `WHERE ${conditions.join(" AND ")}` : "", params };
}

async function loadPage(table, state) {
  const columns = visibleColumns(table, state.all);
  const { where, params } = whereSql(table, state);
  const order = orderSql(table, state);
  const from = `FROM ${table.sql} AS listed ${where}`;
  const [{ total }] = await select(`SELECT count(*) AS total ${from}`, params);
  const size = Math.min(PAGE_SIZE, catalog.limits.maxRows);
  const pages = Math.max(1, Math.ceil(total / size));
  const number = Math.min(Math.max(parseInt(state.page, 10) || 1, 1), pages);
  const offset = (number - 1) * size;
  const list = columns.map(({ name, field }) =>
    [...TEXT_FIELDS, "json"].includes(field) && field !== "url"
      ? `substr(${quoted(name)}, 1, 200) AS ${quoted(name)}`
      : quoted(name),
  );
  list.push(...["id", "currency"].filter((name) => table.has(name)), ...currencyColumnsSql(table));
  const rows = await select(
    `SELECT ${list} ${from} ${order} LIMIT ${size} OFFSET ${offset}`,
    params,
  );
  const filter = table.column(state.where);
  const labels = await loadLabels(
    filter ? [...columns, filter] : columns,
    filter
      ? [...rows, { [filter.name]: filter.multiple ? JSON.stringify([state.is]) : state.is }]
      : rows,
  );
  return {
    columns,
    rows,
    cut: rows.truncated,
    labels,
    total,
    number,
    pages,
    offset,
    order,
    params,
  };
}

function drawPage(table, state, page, change) {
  const { rows, total, number, pages, offset } = page;
  const filter = table.has(state.where) && filterChip(table, state, page.labels, change);
  if (!total) {
    const empty = page.params.length
      ? emptyState("Nothing matches", "Try other words, or clear the search.")
      : emptyState("No records yet", "Records that you may see will appear here.");
    return [filter, empty];
  }
  const turn = (title, to) =>
    h(
      "button",
      { "data-key": title, disabled: to < 1 || to > pages, onclick: () => change({ page: to }) },
      title,
    );
  const headings = page.columns.map((column) => heading(column, sorting(table, state), change));
  return [
    filter,
    page.cut && notice("warning", "This page is too large to show in full."),
    h(
      "div",
      {
        class: "scroll card",
        tabindex: 0,
        role: "region",
        "aria-label": table.title,
        "data-key": "list",
      },
      h(
        "table",
        { class: "records" },
        h("thead", {}, h("tr", {}, headings, table.hasIds && !table.label && h("td"))),
        h(
          "tbody",
          {},
          rows.map((row) => drawRow(table, page, row)),
        ),
      ),
    ),
    h(
      "footer",
      { class: "pager" },
      h(
        "span",
        { class: "muted" },
        `${offset + 1}–${offset + rows.length} of ${total.toLocaleString()}`,
      ),
      pages > 1 &&
        h("div", { class: "actions" }, turn("Previous", number - 1), turn("Next", number + 1)),
    ),
  ];
}

function filterChip(table, state, labels, change) {
  const label = labels[`${targetOf(table.column(state.where))?.name}/${state.is}`] ?? state.is;
  return h(
    "button",
    { class: "chip", title: "Remove this filter", onclick: () => change({ where: "", is: "" }) },
    `${humanize(state.where)}: ${label}`,
    icon("close"),
  );
}

function heading(column, sort, change) {
  const direction = sort.column === column && (sort.descending ? "descending" : "ascending");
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

function drawRow(table, { columns, labels }, row) {
  const address = table.hasIds && href([table.name, row.id]);
  const cells = columns.map((column) => {
    const value =
      address && column === table.label
        ? h("a", { class: "name", href: address }, row[column.name] || row.id)
        : showValue({ table, column, row, labels });
    return h("td", { class: column.field, "data-label": column.title }, value);
  });
  // Without a name to click, a row still needs a link that the keyboard can reach.
  if (address && !table.label) cells.push(h("td", {}, h("a", { href: address }, "Open")));
  const onclick = ({ target }) => {
    if (address && !target.closest("a, button") && getSelection().isCollapsed) location = address;
  };
  return h("tr", { class: address && "linked", onclick }, cells);
}

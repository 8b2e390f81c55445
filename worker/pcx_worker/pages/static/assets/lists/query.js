// A list's state, which its address holds, and the SQL that selects its rows.
//
// A filter is a column and a test, the same in an address as in pages.json:
//
//   a,b   one of these; `me` is the account     ~text   contains        A..B   from A to B
//   *     is not empty                          =text   exactly this    !TEST  the opposite

import { quoted } from "../api.js";
import {
  columnSql,
  currencyColumnsSql,
  declaredSql,
  declaredValue,
  isManaged,
  LABEL,
  literal,
  oneOfSql,
  targetOf,
} from "../catalog.js";
import { DECIMALS } from "../money.js";
import { href } from "../routes.js";

const FILTER = "f.";
const BRIEF_COLUMNS = 7;
const MAX_SEARCH_WORDS = 8;
// SQLite limits the depth of an expression.
const MAX_SEARCHED_COLUMNS = 40;
const TEXT_FIELDS = ["text", "editor", "email", "url"];
const LONG_TEXT = /^(description|body|notes?|content|sql|details?)$|_(id|key)$|sha256/;

export const INACTIVE = "is inactive";

export const filterKey = (column) => FILTER + column.name;

export function parseTest(text) {
  return { not: text.startsWith("!"), body: text.replace(/^!/, "") };
}

// The values of a test of the form "a,b".
export function listedIn(column, body) {
  if (body.startsWith("=")) return [body.slice(1)];
  return column.values && column.values.includes(body) ? [body] : body.split(",");
}

export function isRanged(column) {
  return column.field === "number" || Boolean(column.date);
}

// A table, or a view of pages.json, with what the reader has made of it.
export class List {
  constructor(table, view, { where, is, ...params }) {
    this.table = table;
    this.view = view ?? {};
    this.title = view?.title ?? table.title;
    this.segments = view ? ["-", "view", view.name] : [table.name];
    this.state = { ...params, ...(table.has(where) && { [FILTER + where]: is }) };
  }

  address(changes) {
    return href(this.segments, { ...this.state, ...changes });
  }

  get declaredFilters() {
    return this.#filters(Object.entries(this.view.filters ?? {}));
  }

  get ownFilters() {
    const entries = Object.entries(this.state).filter(([key]) => key.startsWith(FILTER));
    return this.#filters(entries.map(([key, test]) => [key.slice(FILTER.length), test]));
  }

  #filters(entries) {
    return entries
      .filter(([name, test]) => test && this.table.has(name))
      .map(([name, test]) => ({ column: this.table.column(name), ...parseTest(test) }));
  }

  get isNarrowed() {
    return Boolean(this.state.q?.trim()) || this.ownFilters.length > 0;
  }

  // The column whose values are the lanes, if the list is shown as a board.
  get board() {
    return this.state.as !== "list" && this.table.column(this.view.board);
  }

  get sort() {
    const { table, state, view } = this;
    if (table.has(state.sort?.replace(/^-/, ""))) return [state.sort];
    const newestFirst = ["started_at", "created"].find((name) => table.has(name));
    return view.sort ?? table.display.sort ?? (newestFirst && [`-${newestFirst}`]);
  }

  get columns() {
    const declared = this.table.named(this.view.columns ?? this.table.display.columns);
    return (!this.state.all && declared) || rankedColumns(this.table, this.state.all);
  }

  get fromSql() {
    const { table, view, state } = this;
    const words = (state.q?.match(/\S+/g) ?? []).slice(0, MAX_SEARCH_WORDS);
    const conditions = [
      declaredSql(view.where ?? "TRUE"),
      ...[...this.declaredFilters, ...this.ownFilters].map((filter) => filterSql(table, filter)),
      ...words.map((word) => searchSql(table, word)),
    ];
    return `FROM ${table.sql} WHERE ${conditions.join(" AND ")}`;
  }
}

// The select list of rows that show these columns in brief.
export function briefColumnsSql(table, columns) {
  const needed = ["id", "revision"].flatMap((name) => table.column(name) ?? []);
  const values = [...new Set([...columns, ...needed])].map((column) => {
    const isCut = ["text", "editor", "json"].includes(column.field);
    const value = isCut ? `substr(${columnSql(column)}, 1, 200)` : columnSql(column);
    return `${value} AS ${quoted(column.name)}`;
  });
  return [
    ...values,
    ...currencyColumnsSql(table),
    `${table.inactiveSql} AS ${quoted(INACTIVE)}`,
    ...(table.hasIds ? [`${table.labelSql} AS ${quoted(LABEL)}`] : []),
  ];
}

// The name first, then short values; bookkeeping and long text come last, or only on request.
function rankedColumns(table, all) {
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
  const ranked = [...table.columns, ...table.computed].toSorted((a, b) => rank(a) - rank(b));
  const inAmounts = table.columns.some((column) => column.money) && table.column("currency");
  const brief = ranked.filter((c, index) => index === 0 || (rank(c) < 6 && c !== inAmounts));
  // Rows without a name, as in a log, are told apart by their time.
  const time = table.label ? [] : brief.filter((column) => column.name === "created");
  return all ? ranked : [...new Set([...time, ...brief])].slice(0, BRIEF_COLUMNS);
}

// Without case and accents. `fold` is slow beside `lower`, which does the same to ASCII.
function containsSql(text, word) {
  const folded = `iif(length(${text}) = octet_length(${text}), lower(${text}), fold(${text}))`;
  return `instr(${folded}, fold(${literal(word)}))`;
}

function searchSql(table, word) {
  const isLink = (column) => !column.multiple && !isManaged(column) && targetOf(column);
  const matchSql = (column) => {
    // Ids are random letters, so only a whole id counts as a match.
    if (column.name === "id") return `id = ${literal(word)} COLLATE NOCASE`;
    if (!isLink(column)) return containsSql(columnSql(column), word);
    const target = targetOf(column);
    // Only the names that are in use are folded, and without the dot between their parts.
    const used = `id IN (SELECT ${columnSql(column)} FROM ${table.sql})`;
    const found = containsSql(`replace(${target.labelSqlWithout(null)}, '·', '')`, word);
    return `${columnSql(column)} IN (SELECT id FROM ${target.sql} WHERE ${used} AND ${found})`;
  };
  const searched = [...table.columns, ...table.computed]
    .filter((column) => [...TEXT_FIELDS, "select", "file"].includes(column.field) || isLink(column))
    .slice(0, MAX_SEARCHED_COLUMNS);
  return `(${searched.map(matchSql).join(" OR ") || "FALSE"})`;
}

function filterSql(table, { column, not, body }) {
  const test = testSql(table, column, body);
  return not ? `(${test}) IS NOT TRUE` : `(${test})`;
}

function testSql(table, column, body) {
  const value = columnSql(column);
  if (column.field === "bool") return `${value} IS ${body === "false" ? "NOT " : ""}TRUE`;
  if (body === "*")
    return `${value} NOT IN ('', '[]', 'null'${column.field === "number" ? ", 0" : ""})`;
  if (body.startsWith("~")) return containsSql(value, body.slice(1));
  if (isRanged(column)) {
    const [from, to = from] = body.split("..");
    return column.date ? daysSql(column, from, to) : numbersSql(table, column, from, to);
  }
  const values = listedIn(column, body).map((each) => declaredValue(column, each));
  return oneOfSql(column, values);
}

function numbersSql(table, column, from, to) {
  let value = columnSql(column);
  if (column.money) {
    const cases = DECIMALS.map(([decimals, codes]) => {
      return `WHEN ${table.currencySql(column)} IN (${codes.split(" ").map(literal)}) THEN 1e${decimals}`;
    });
    value = `${value} / CASE ${cases.join(" ")} ELSE 1e2 END`;
  }
  const bound = (text, operator) => {
    if (!text) return "TRUE";
    return Number.isFinite(Number(text)) ? `${value} ${operator} ${Number(text)}` : "FALSE";
  };
  return `${bound(from, ">=")} AND ${bound(to, "<=")}`;
}

// A moment belongs to the reader's day, and a day to no time zone.
function daysSql(column, from, to) {
  const value = columnSql(column);
  const bound = (text, operator, daysLater) => {
    if (!text) return "TRUE";
    const day = text === "today" ? new Date() : new Date(`${text}T00:00`);
    if (Number.isNaN(day.getTime())) return "FALSE";
    const parts = [day.getFullYear(), day.getMonth(), day.getDate() + daysLater];
    const start = column.date === "day" ? new Date(Date.UTC(...parts)) : new Date(...parts);
    return `${value} ${operator} '${start.toISOString().replace("T", " ")}'`;
  };
  return `${value} != '' AND ${bound(from, ">=", 0)} AND ${bound(to, "<", 1)}`;
}

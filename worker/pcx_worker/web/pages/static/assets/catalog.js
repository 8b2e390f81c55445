// What the account can read, from the app's schema, and how to present it.

import { call, quoted, select } from "./api.js";

// Columns that name a record, the most telling first.
const LABELS = ["title", "name", "subject", "full_name", "label", "route", "slug", "summary"];
// The server sets these, so forms leave them out and lists put them last.
const MANAGED = ["id", "revision", "created", "updated", "created_by", "updated_by"];
const FIELD_OF_TYPE = { NUMERIC: "number", BOOLEAN: "bool", JSON: "json" };

export const catalog = { tables: new Map() };

export async function loadCatalog() {
  const [info, schema] = await Promise.all([
    call("GET", "api/context/info"),
    call("GET", "api/context/schema"),
  ]);
  Object.assign(catalog, {
    limits: schema.limits,
    filtered: schema.permissionModel !== "shared",
    tables: new Map(schema.tables.map((table) => [table.name, new Table(table, info)])),
  });
}

export function humanize(name) {
  const words = name
    .replaceAll("_", " ")
    .replace(/\b(id|url|sql|hr|urn)\b/g, (word) => word.toUpperCase());
  return words[0].toUpperCase() + words.slice(1);
}

export function isManaged(column) {
  return MANAGED.includes(column.name) || column.field === "autodate";
}

export function isEditable(column) {
  return !isManaged(column) && !column.description?.endsWith("Set by the server.");
}

class Table {
  constructor({ name, columns }, info) {
    this.name = name;
    this.title = humanize(name);
    this.columns = columns.map((column) => ({
      field: FIELD_OF_TYPE[column.type] ?? "text",
      ...column,
    }));
    this.sql = quoted(name);
    this.hasIds = this.has("id");
    const { writes = [], presentable = [] } = info.tables[name] ?? {};
    this.writes = this.hasIds ? writes : [];
    const texts = this.columns.filter((column) => column.field === "text" && !isManaged(column));
    const marked = texts.filter((column) => presentable.includes(column.name));
    const byName = (among) => LABELS.flatMap((label) => among.filter((c) => c.name === label))[0];
    this.label = byName(marked) ?? marked[0] ?? byName(texts) ?? texts.find((c) => c.required);
  }

  column(name) {
    return this.columns.find((column) => column.name === name);
  }

  has(...names) {
    return names.every((name) => this.column(name));
  }

  get labelSql() {
    if (!this.label) return "id";
    return `coalesce(nullif(substr(${quoted(this.label.name)}, 1, 120), ''), id)`;
  }

  // The relation columns of other tables that point here.
  get referrers() {
    return [...catalog.tables.values()].flatMap((table) =>
      table.columns
        .filter((column) => targetOf(column) === this && !isManaged(column))
        .map((column) => ({ table, column })),
    );
  }
}

// The schema names a relation's table only if SQL can read it.
export function targetOf(column) {
  const target = catalog.tables.get(column.relation);
  return target?.hasIds ? target : undefined;
}

// A column of many values arrives from SQL as JSON text.
export function valuesOf(column, value) {
  if (value == null || value === "") return [];
  return column.multiple ? JSON.parse(value) : [value];
}

export function containsSql(column) {
  const name = quoted(column.name);
  return column.multiple ? `? IN (SELECT value FROM json_each(${name}))` : `${name} = ?`;
}

// A GLOB pattern for the text in any case. LIKE would fold only ASCII letters.
export function anyCase(text) {
  const parts = [...text].map((character) => {
    const cases = new Set([character.toLowerCase(), character.toUpperCase(), character]);
    const single = [...cases].filter((variant) => [...variant].length === 1);
    return single.length > 1 || "*?[".includes(character) ? `[${single.join("")}]` : character;
  });
  return `*${parts.join("")}*`;
}

// The names of the records that these rows point at, keyed by "table/id".
export async function loadLabels(columns, rows) {
  const wanted = new Map();
  for (const column of columns.filter(targetOf)) {
    const ids = rows.flatMap((row) => valuesOf(column, row[column.name]));
    wanted.set(targetOf(column), [...(wanted.get(targetOf(column)) ?? []), ...ids]);
  }
  const labels = {};
  for (const [table, ids] of wanted) {
    if (!ids.length) continue;
    const found = await select(
      `SELECT id, ${table.labelSql} AS label FROM ${table.sql}
       WHERE id IN (SELECT value FROM json_each(?))`,
      [JSON.stringify([...new Set(ids)].slice(0, 1000))],
    );
    for (const { id, label } of found) labels[`${table.name}/${id}`] = label;
  }
  return labels;
}

export async function loadRecord(table, id) {
  const rows = await select(`SELECT * FROM ${table.sql} WHERE id = ?`, [id]);
  if (rows.truncated) throw new Error("This record is too large to show. Use the SQL console.");
  return rows[0];
}

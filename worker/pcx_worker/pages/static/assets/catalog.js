// What the account can read, from the app's schema, and how to present it.

import { call, quoted, select } from "./api.js";

// Columns that name a record, the most telling first.
const LABELS = ["title", "name", "subject", "full_name", "label", "route", "slug", "summary"];
// The server sets these, so forms leave them out and lists put them last.
const MANAGED = ["id", "revision", "created", "updated", "created_by", "updated_by"];
const PARTS_OF_A_NAME = 3;
const NAME_DEPTH = 2;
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

// The table that an app is about tends to be the best connected one.
export function mainTablesFirst() {
  const links = (table) =>
    table.writes.length &&
    2 * table.referrers.length + table.columns.filter((c) => c.relation).length;
  return [...catalog.tables.values()].sort((a, b) => links(b) - links(a));
}

export function humanize(name) {
  const words = name
    .replace(/_minor$/, " (minor units)")
    .replace(/_ms$/, " (ms)")
    .replaceAll("_", " ")
    .replace(/\b(id|url|sql|hr|urn)\b/g, (word) => word.toUpperCase());
  return words[0].toUpperCase() + words.slice(1);
}

export function isManaged(column) {
  return MANAGED.includes(column.name) || column.field === "autodate";
}

export function isEditable(column) {
  return !isManaged(column) && !column.serverSet;
}

class Table {
  constructor({ name, columns }, info) {
    this.name = name;
    this.title = humanize(name);
    const { writes = [], presentable = [], serverSet = [] } = info.tables[name] ?? {};
    const hasCurrency = columns.some((column) => column.name === "currency");
    this.columns = columns.map((column) => {
      const money = hasCurrency && column.type === "NUMERIC" && /._minor$/.test(column.name);
      const title = humanize(money ? column.name.replace(/_minor$/, "") : column.name);
      const field = FIELD_OF_TYPE[column.type] ?? "text";
      return { field, ...column, money, title, serverSet: serverSet.includes(column.name) };
    });
    this.sql = quoted(name);
    this.hasIds = this.has("id");
    this.writes = this.hasIds ? writes : [];
    const texts = this.columns.filter((column) => column.field === "text" && !isManaged(column));
    const marked = texts.filter((column) => presentable.includes(column.name));
    const byName = (among) => LABELS.flatMap((label) => among.filter((c) => c.name === label))[0];
    const firstRequired = texts.find((column) => column.required && column.name !== "currency");
    this.label = byName(marked) ?? marked[0] ?? byName(texts) ?? firstRequired;
    this.presentable = this.columns.filter((column) => presentable.includes(column.name));
    this.file = this.columns.find((column) => column.field === "file" && !column.multiple);
  }

  column(name) {
    return this.columns.find((column) => column.name === name);
  }

  has(...names) {
    return names.every((name) => this.column(name));
  }

  get labelSql() {
    return `coalesce(${this.labelSqlWithout(null)}, id)`;
  }

  // Under the record that `relation` points at, its name would say nothing. May be NULL.
  labelSqlWithout(relation) {
    return `nullif(substr(${this.#nameSql(NAME_DEPTH, relation)}, 1, 120), '')`;
  }

  // A record with no name of its own, such as a membership, goes by its presentable values, or
  // else by the names of what it joins.
  #nameSql(depth, without) {
    const own = this.label ?? (this.file?.required && this.file);
    if (own) return quoted(own.name);
    const telling = this.presentable.length ? this.presentable : this.columns.filter(targetOf);
    const parts = telling.filter(
      (c) => c !== without && !c.multiple && !isManaged(c) && (depth || !targetOf(c)),
    );
    const names = parts.slice(0, PARTS_OF_A_NAME).map((column) => {
      const target = targetOf(column);
      if (!target) return `nullif(${quoted(column.name)}, '')`;
      // No field has a space in its name, so these cannot hide the outer column.
      const named = `id AS "its id", ${target.#nameSql(depth - 1)} AS "its name" FROM ${target.sql}`;
      return `(SELECT nullif("its name", '') FROM (SELECT ${named})
               WHERE "its id" = ${quoted(column.name)})`;
    });
    return `concat_ws(' · ', ${names.join(", ") || "NULL"})`;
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

// The row also has its label, under a key that no field can have.
export const LABEL = "its label";

export async function loadRecord(table, id) {
  const rows = await select(
    `SELECT *, ${table.labelSql} AS ${quoted(LABEL)} FROM ${table.sql} WHERE id = ?`,
    [id],
  );
  if (rows.truncated) throw new Error("This record is too large to show. Use the SQL console.");
  return rows[0];
}

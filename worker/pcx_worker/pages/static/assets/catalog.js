// What the account can read, from the app's schema, and how to present it.

import { call, quoted, select } from "./api.js";

// Columns that name a record, the most telling first.
const LABELS = ["title", "name", "subject", "full_name", "label", "route", "slug", "summary"];
// The server sets these, so forms leave them out and lists put them last.
const MANAGED = ["id", "revision", "created", "updated", "created_by", "updated_by"];
const PARTS_OF_A_NAME = 3;
const NAME_DEPTH = 2;
const FIELD_OF_TYPE = { NUMERIC: "number", BOOLEAN: "bool", JSON: "json" };

// `pages` is the app's pages.json, and `account` the record of who is signed in.
export const catalog = { tables: new Map(), pages: {}, account: null };

export async function loadCatalog() {
  const [info, schema] = await Promise.all([
    call("GET", "api/context/info"),
    call("GET", "api/context/schema"),
  ]);
  catalog.pages = { home: [], views: {}, tables: {}, documents: {}, ...info.pages };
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
    this.display = catalog.pages.tables[name] ?? {};
    this.document = catalog.pages.documents[name];
    this.title = this.display.title ?? humanize(name);
    this.singular = this.display.singular ?? "record";
    const { writes = [], presentable = [], serverSet = [] } = info.tables[name] ?? {};
    const hasCurrency = columns.some((column) => column.name === "currency");
    this.columns = columns.map((column) => {
      const facts = this.display.fields?.[column.name] ?? {};
      const isMinor = hasCurrency && column.type === "NUMERIC" && /._minor$/.test(column.name);
      const currency = facts.currency ?? (isMinor ? "currency" : undefined);
      const money = Boolean(currency);
      const title = humanize(money ? column.name.replace(/_minor$/, "") : column.name);
      const field = FIELD_OF_TYPE[column.type] ?? "text";
      const date = ["date", "autodate"].includes(column.field) ? "moment" : undefined;
      const values = column.values && [...new Set([...(facts.order ?? []), ...column.values])];
      const derived = { money, currency, values, serverSet: serverSet.includes(column.name) };
      return { field, title, date, ...column, ...facts, ...derived };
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

  // What tells two records of one name apart. May be ''.
  get hintSql() {
    const hint = this.display.hint?.map((name) => this.column(name)).filter(Boolean) ?? [];
    return this.#partsSql(hint, NAME_DEPTH);
  }

  // True for a record that is no longer in use, such as a disabled account.
  get inactiveSql() {
    return declaredSql(this.display.inactive ?? (this.has("disabled") ? "disabled" : "FALSE"));
  }

  // The currency code of a money column, for a row of this table.
  currencySql(column) {
    if (/^[A-Z]{3}$/.test(column.currency)) return `'${column.currency}'`;
    return this.#pathSql(column.currency.split("."));
  }

  #pathSql([name, ...rest]) {
    if (!rest.length) return quoted(name);
    const target = targetOf(this.column(name));
    return lookupSql(target, target.#pathSql(rest), quoted(name));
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
    return this.#partsSql(parts.slice(0, PARTS_OF_A_NAME), depth);
  }

  #partsSql(columns, depth) {
    const names = columns.map((column) => {
      const target = targetOf(column);
      if (!target) return `nullif(${quoted(column.name)}, '')`;
      return `nullif(${lookupSql(target, target.#nameSql(depth - 1), quoted(column.name))}, '')`;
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

// An expression on the row of `table` with this id.
function lookupSql(table, expression, id) {
  // No field has a space in its name, so these cannot hide the outer column.
  const rows = `SELECT id AS "its id", ${expression} AS "its value" FROM ${table.sql}`;
  return `(SELECT "its value" FROM (${rows}) WHERE "its id" = ${id})`;
}

export function literal(text) {
  return `'${text.replaceAll("'", "''")}'`;
}

// An expression of pages.json, for this account. Quoted text is left as it is.
export function declaredSql(sql) {
  const bind = (found) => (found === ":me" ? literal(catalog.account.id) : found);
  return `(${sql.replace(/'[^']*'|:me\b/g, bind)}\n)`;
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

// A loaded row has the currency of each of its amounts under this key.
export function currencyKey(column) {
  return `currency of ${column.name}`;
}

export function currencyColumnsSql(table) {
  const amounts = table.columns.filter((column) => column.money);
  return amounts.map((column) => `${table.currencySql(column)} AS ${quoted(currencyKey(column))}`);
}

export async function loadRecord(table, id) {
  const list = ["*", `${table.labelSql} AS ${quoted(LABEL)}`, ...currencyColumnsSql(table)];
  const rows = await select(`SELECT ${list} FROM ${table.sql} WHERE id = ?`, [id]);
  if (rows.truncated) throw new Error("This record is too large to show. Use the SQL console.");
  return rows[0];
}

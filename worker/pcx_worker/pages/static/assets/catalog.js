// What the account can read, from the app's schema, and how to present it.

import { call, query, quoted, select } from "./api.js";

// Columns that name a record, the most telling first.
const LABELS = ["title", "name", "subject", "full_name", "label", "route", "slug", "summary"];
// The server sets these, so forms leave them out and lists put them last.
const MANAGED = ["id", "revision", "created", "updated", "created_by", "updated_by"];
const PARTS_OF_A_NAME = 3;
const NAME_DEPTH = 2;
const FIELD_OF_TYPE = { NUMERIC: "number", BOOLEAN: "bool", JSON: "json" };

// `pages` is the app's pages.json, `views` those of its views that this account is offered, and
// `account` the record of who is signed in. `draftOwner` marks that account's drafts.
export const catalog = { tables: new Map(), views: new Map(), pages: {}, account: null };

export async function loadCatalog(info) {
  const schema = await call("GET", "api/context/schema");
  catalog.pages = { home: [], views: {}, tables: {}, documents: {}, ...info.pages };
  Object.assign(catalog, {
    sets: info.sets,
    limits: schema.limits,
    filtered: schema.permissionModel !== "shared",
    tables: new Map(schema.tables.map((table) => [table.name, new Table(table, info)])),
  });
  await leaveOutWhatIsNotOffered();
}

async function leaveOutWhatIsNotOffered() {
  const views = Object.entries(catalog.pages.views);
  const tables = [...catalog.tables.values()];
  const columns = tables.flatMap((table) => table.columns);
  const conditions = [
    ...columns.map((column) => column.when),
    ...views.map(([, view]) => view.when),
    ...tables.map((table) => table.display.can?.create),
  ];
  const asked = [...new Set(conditions.filter(Boolean))];
  const answers = asked.length ? (await query(`SELECT ${asked.map(truthSql)}`)).rows[0] : [];
  const holds = (condition) => !condition || answers[asked.indexOf(condition)];
  for (const [name, view] of views.filter(([, { when }]) => holds(when))) {
    catalog.views.set(name, { ...view, name, table: catalog.tables.get(view.table) });
  }
  for (const column of columns.filter(({ when }) => !holds(when))) {
    Object.assign(column, { form: "never", imposed: column.otherwise });
  }
  for (const table of tables.filter(({ display }) => !holds(display.can?.create))) {
    table.writes = table.writes.filter((write) => write !== "create");
  }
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

// Whether a column is an amount, where its currency is, and its title, which follows from that.
// `facts` is what pages.json says of it, and `columns` are all of its table's.
export function moneyOf(name, isNumber, facts, columns) {
  const isMinor = isNumber && /._minor$/.test(name) && columns.some((c) => c.name === "currency");
  const currency = facts?.currency ?? (isMinor ? "currency" : undefined);
  const title = humanize(currency ? name.replace(/_minor$/, "") : name);
  return { money: Boolean(currency), currency, title };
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
    this.conventions = info.tables[name] ?? {};
    this.title = this.display.title ?? humanize(name);
    this.singular = this.display.singular ?? "record";
    const { writes = [], presentable = [], serverSet = [], unique = [] } = info.tables[name] ?? {};
    const describe = (column) => {
      const facts = this.display.fields?.[column.name] ?? {};
      const isNumber = column.type === "NUMERIC";
      const { money, currency, title } = moneyOf(column.name, isNumber, facts, columns);
      const field = FIELD_OF_TYPE[column.type] ?? "text";
      const date = ["date", "autodate"].includes(column.field) ? "moment" : undefined;
      const values = column.values && [...new Set([...(facts.order ?? []), ...column.values])];
      const derived = {
        table: name,
        money,
        currency,
        values,
        serverSet: serverSet.includes(column.name),
        unique: unique.includes(column.name),
      };
      return { field, title, date, ...column, ...facts, ...derived };
    };
    this.columns = columns.map(describe);
    // These are shown, filtered and sorted by, but never written.
    this.computed = Object.entries(this.display.computed ?? {}).map(([name, { sql, type }]) =>
      describe({ name, expression: sql, field: type ?? "text", values: type === "select" && [] }),
    );
    this.sql = quoted(name);
    this.hasIds = this.has("id");
    this.writes = this.hasIds ? writes : [];
    const texts = this.columns.filter((column) => column.field === "text" && !isManaged(column));
    const marked = texts.filter((column) => presentable.includes(column.name));
    const byName = (among) => LABELS.flatMap((label) => among.filter((c) => c.name === label))[0];
    const firstRequired = texts.find((column) => column.required && column.name !== "currency");
    this.nameParts = this.named(this.display.name);
    this.label = this.nameParts
      ? this.nameParts.findLast((column) => column.field === "text")
      : (byName(marked) ?? marked[0] ?? byName(texts) ?? firstRequired);
    this.presentable = this.columns.filter((column) => presentable.includes(column.name));
    this.file = this.columns.find((column) => column.field === "file" && !column.multiple);
  }

  column(name) {
    return [...this.columns, ...this.computed].find((column) => column.name === name);
  }

  named(names) {
    return names?.map((name) => this.column(name));
  }

  has(...names) {
    return names.every((name) => this.column(name));
  }

  // What tells two records of one name apart. May be ''.
  get hintSql() {
    return this.#partsSql(this.named(this.display.hint) ?? [], NAME_DEPTH);
  }

  // True for a record that is no longer in use, such as a disabled account.
  get inactiveSql() {
    return declaredSql(this.display.inactive ?? (this.has("disabled") ? "disabled" : "FALSE"));
  }

  // What follows ORDER BY, for names such as "-priority": those given, or else the declared ones.
  orderSql(sort = this.display.sort) {
    const keys = sort ? sort.flatMap((name) => this.#sortKeys(name, NAME_DEPTH)) : [];
    if (!sort && this.hasIds) keys.push({ sql: naturalKey(this.labelSql) });
    const terms = keys.map(({ sql, down }) => `${sql} ${down ? "DESC" : "ASC"} NULLS LAST`);
    return [...terms, ...(this.hasIds ? [`${this.sql}.id`] : [])].join(", ") || "NULL";
  }

  // Empty values are NULL in every key, so that they come last in both directions.
  #sortKeys(name, depth) {
    const down = name.startsWith("-");
    const column = this.column(name.replace(/^-/, ""));
    const value = columnSql(column);
    const target = depth && !column.multiple && targetOf(column);
    let keys = [value];
    if (target) {
      keys = target.#rankKeys(depth - 1).map((key) => lookupSql(target, key, value));
    } else if (column.values?.length && !column.multiple) {
      const ranks = column.values.map((choice, rank) => `WHEN ${literal(choice)} THEN ${rank}`);
      keys = [`CASE ${value} ${ranks.join(" ")} END`];
    } else if (column.field === "date") {
      keys = [`nullif(${value}, '')`];
    } else if (!["number", "bool", "autodate"].includes(column.field)) {
      keys = [naturalKey(value)];
    }
    return keys.map((sql) => ({ sql, down }));
  }

  // A relation sorts as its table is declared to, such as stages by position. A table that is
  // listed newest first has no such rank, and goes by name.
  #rankKeys(depth) {
    const { sort } = this.display;
    if (!sort || sort.some((name) => name.startsWith("-"))) return [naturalKey(this.labelSql)];
    return sort.flatMap((name) => this.#sortKeys(name, depth)).map(({ sql }) => sql);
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
    if (own && !this.nameParts) return quoted(own.name);
    const telling =
      this.nameParts ??
      (this.presentable.length ? this.presentable : this.columns.filter(targetOf));
    const parts = telling.filter(
      (c) => c !== without && !c.multiple && !isManaged(c) && (depth || !targetOf(c)),
    );
    return this.#partsSql(parts.slice(0, PARTS_OF_A_NAME), depth);
  }

  #partsSql(columns, depth) {
    const names = columns.map((column) => {
      const target = targetOf(column);
      if (!target) return `nullif(${wordsSql(column)}, '')`;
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

export function columnSql(column) {
  return column.expression ? declaredSql(column.expression) : quoted(column.name);
}

// A value as a part of a name.
function wordsSql(column) {
  const value = columnSql(column);
  if (column.date) return `substr(${value}, 1, 10)`;
  return column.field === "select" ? `replace(${value}, '_', ' ')` : value;
}

// Sorts text without case or accents, and the numbers in it by value: WEB-2 is before WEB-10.
function naturalKey(value) {
  return `sort_key(nullif(substr(${value}, 1, 200), ''))`;
}

// An expression on the row of `table` with this id.
export function lookupSql(table, expression, id) {
  // No field has a space in its name, so these cannot hide the outer column.
  const rows = `SELECT id AS "its id", ${expression} AS "its value" FROM ${table.sql}`;
  return `(SELECT "its value" FROM (${rows}) WHERE "its id" = ${id})`;
}

export function literal(text) {
  return `'${text.replaceAll("'", "''")}'`;
}

// An expression of pages.json, for this account. Quoted text is left as it is.
export function declaredSql(sql) {
  function bind(found, name) {
    if (name === "me") return literal(catalog.account.id);
    return name ? String(Number(catalog.sets[name] === true)) : found;
  }
  return `(${sql.replace(/'[^']*'|"[^"]*"|:(\w+)/g, bind)}\n)`;
}

// A value of pages.json, in which `me` is the account and `now` the present day or moment.
export function declaredValue(column, value) {
  if (value === "me" && column.field === "relation") return catalog.account.id;
  if (value !== "now" || column.field !== "date") return value;
  const now = new Date();
  const today = Date.UTC(now.getFullYear(), now.getMonth(), now.getDate());
  return (column.date === "day" ? new Date(today) : now).toISOString().replace("T", " ");
}

// A condition of pages.json as 1 or 0. One that is not declared holds.
export function truthSql(condition) {
  return condition ? `(${declaredSql(condition)} IS TRUE)` : "1";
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

// For a value as the record API has it. `isFilled` is for one from SQL.
export function isBlank(value) {
  return value == null || value.length === 0;
}

export function isFilled(value) {
  return ![null, "", "[]", "null"].includes(value);
}

// In brief, a value is shown only if it says something. A no or a zero does not.
export function isTelling(value) {
  return Boolean(value) && isFilled(value);
}

export function oneOfSql(column, values) {
  const listed = `IN (${values.map(literal)})`;
  if (!column.multiple) return `${columnSql(column)} ${listed}`;
  const held = `json_each(${quoted(column.table)}.${quoted(column.name)})`;
  return `EXISTS (SELECT 1 FROM ${held} WHERE value ${listed})`;
}

// The names of the records that these rows point at, keyed by "table/id".
export async function loadLabels(columns, rows) {
  const wanted = new Map();
  for (const column of columns.filter(targetOf)) {
    const ids = rows.flatMap((row) => valuesOf(column, row[column.name]));
    wanted.set(targetOf(column), [...(wanted.get(targetOf(column)) ?? []), ...ids]);
  }
  async function load([table, ids]) {
    if (!ids.length) return [];
    const found = await select(
      `SELECT id, ${table.labelSql} AS label FROM ${table.sql}
       WHERE id IN (SELECT value FROM json_each(?))`,
      [JSON.stringify([...new Set(ids)].slice(0, 1000))],
    );
    return found.map(({ id, label }) => [`${table.name}/${id}`, label]);
  }
  // In a fixed order, or a refresh would take the same names for a change.
  return Object.fromEntries((await Promise.all([...wanted].map(load))).flat());
}

// The row also has its label, under a key that no field can have.
export const LABEL = "its label";

// A loaded row has the currency of each of its amounts under this key.
export function currencyKey(column) {
  return `currency of ${column.name}`;
}

export function currencyColumnsSql(table) {
  const amounts = [...table.columns, ...table.computed].filter((column) => column.money);
  return amounts.map((column) => `${table.currencySql(column)} AS ${quoted(currencyKey(column))}`);
}

// `more` are further entries of the select list.
export async function loadRecord(table, id, more = []) {
  const label = `${table.labelSql} AS ${quoted(LABEL)}`;
  const list = ["*", label, ...currencyColumnsSql(table), ...more];
  const rows = await select(`SELECT ${list} FROM ${table.sql} WHERE id = ?`, [id]);
  if (rows.truncated) throw new Error("This record is too large to show. Use the SQL console.");
  return rows[0];
}

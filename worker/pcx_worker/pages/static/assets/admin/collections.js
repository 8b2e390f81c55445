// The app's collections and records as a superuser reads them: through the record API, never SQL.

import { apiPath, call, toJson } from "../api.js";
import { currencyKey, humanize, moneyOf } from "../catalog.js";
import { DIRECTORY } from "../history/words.js";
import { href } from "../routes.js";

const LABELS = ["title", "name", "subject", "full_name", "label", "email"];
const SEARCHED = ["text", "editor", "email", "url", "select"];
const MAX_SEARCH_WORDS = 4;
const MAX_SEARCHED_COLUMNS = 12;
// A filter's length is limited.
const IDS_AT_ONCE = 50;

// `accounts` is the collection of the app's accounts.
export const schema = { collections: new Map(), accounts: null };

export async function loadSchema() {
  const [{ authCollection, pages }, { items }] = await Promise.all([
    call("GET", "api/context/info"),
    call("GET", "api/collections?perPage=1000&sort=name"),
  ]);
  const shown = items.filter(({ system, type }) => !system || type === "auth");
  // The directory has the accounts' ids, but not the addresses that tell two of them apart.
  const targets = new Map(
    items.map(({ id, name }) => [id, name === DIRECTORY ? authCollection : name]),
  );
  const describe = (each) => new Collection(each, targets, pages.tables?.[each.name]?.fields);
  schema.collections = new Map(shown.map((each) => [each.name, describe(each)]));
  schema.accounts = schema.collections.get(authCollection);
}

function snakeCase(name) {
  return name.replace(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

class Collection {
  // A superuser's form offers every field and value, and leaves it to the hooks to refuse.
  conventions = {};

  // `declared` is what pages.json says of its fields.
  constructor({ name, type, fields, indexes }, targets, declared = {}) {
    Object.assign(this, { name, type, indexes, title: humanize(name.replace(/^_+/, "") || name) });
    this.columns = fields
      .filter((field) => field.type !== "password" && field.name !== "tokenKey")
      .map((field) => ({
        name: field.name,
        ...moneyOf(snakeCase(field.name), field.type === "number", declared[field.name], fields),
        date: declared[field.name]?.date,
        field: field.type,
        required: field.required,
        description: field.help,
        presentable: field.presentable,
        values: field.values,
        multiple: field.maxSelect > 1,
        relation: targets.get(field.collectionId),
      }));
    const texts = this.columns.filter(
      (c) => ["text", "email"].includes(c.field) && c.name !== "id",
    );
    this.label =
      texts.find((column) => column.presentable) ??
      LABELS.map((label) => texts.find((column) => column.name === label)).find(Boolean) ??
      texts.find((column) => column.required);
  }

  column(name) {
    return this.columns.find((column) => column.name === name);
  }

  has(name) {
    return Boolean(this.column(name));
  }

  get amounts() {
    return this.columns.filter((column) => column.money);
  }

  // The relations that lead to the currencies of its amounts, for the record API to follow.
  get #expand() {
    return expandFor(this.amounts.map(({ currency }) => currency.split(".")));
  }

  // A role gives each account at most one row, as a list of the members of a team does.
  get roleColumn() {
    const isUnique = ({ name }) =>
      this.indexes.some(
        (sql) => /^CREATE UNIQUE/i.test(sql) && sql.match(/\(\W*(\w+)\W*\)\s*$/)?.[1] === name,
      );
    return this.columns.find(
      (c) => c.relation === schema.accounts.name && c.required && isUnique(c),
    );
  }

  // A record with no name of its own, such as a membership, goes by the names of what it joins.
  get namingColumns() {
    return this.label ? [] : this.columns.filter((c) => c.relation && c.required && !c.multiple);
  }

  // `names` is what `loadRelated` gave.
  nameOf(record, names = {}) {
    const own = (this.column("key") && record.key) || record[this.label?.name];
    const joined = this.namingColumns.map(
      ({ name, relation }) => names[`${relation}/${record[name]}`],
    );
    return String(own || joined.filter(Boolean).join(" · ") || record.email || record.id);
  }

  // As a picker offers it, with what tells it apart from a namesake.
  choiceOf(record) {
    const label = this.nameOf(record);
    const hints = [this.type === "auth" && record.email, record[this.label?.name], record.id];
    const hint = hints.find((each) => each && each !== label) ?? "";
    return { id: record.id, label, hint, inactive: record.disabled === true && "disabled" };
  }

  address(id, params) {
    const list =
      this.name === schema.accounts.name ? ["-", "accounts"] : ["-", "records", this.name];
    return href(id ? [...list, id] : list, params);
  }

  path(id) {
    return apiPath("collections", this.name, "records", ...(id ? [id] : []));
  }

  get(id, expand = this.#expand) {
    return call("GET", `${this.path(id)}?${new URLSearchParams({ expand })}`);
  }

  list(options) {
    const params = new URLSearchParams({ expand: this.#expand, ...options });
    return call("GET", `${this.path()}?${params}`);
  }

  // A filter for the records that hold each word, or have it as their id.
  search(text = "") {
    const columns = this.columns.filter((c) => SEARCHED.includes(c.field) && c.name !== "id");
    const tests = (word) => [
      `id = ${quote(word)}`,
      ...columns.slice(0, MAX_SEARCHED_COLUMNS).map(({ name }) => `${name} ~ ${quote(word)}`),
    ];
    // A filter cannot hold a backslash at the end of a string.
    const words = (text.match(/[^\s\\]{1,40}/g) ?? []).slice(0, MAX_SEARCH_WORDS);
    return words.map((word) => `(${tests(word).join("||")})`).join("&&");
  }

  async withIds(ids) {
    const records = [];
    for (let start = 0; start < ids.length; start += IDS_AT_ONCE) {
      const filter = ids
        .slice(start, start + IDS_AT_ONCE)
        .map((id) => `id = ${quote(id)}`)
        .join("||");
      records.push(...(await this.list({ filter, perPage: IDS_AT_ONCE, skipTotal: true })).items);
    }
    return records;
  }
}

// A record in the form that SQL gives a row, which the page's values and inputs take.
export function asRow(collection, record) {
  const row = { ...record };
  for (const column of collection.amounts) {
    const path = column.currency.split(".");
    row[currencyKey(column)] = collection.has(path[0]) ? valueAt(record, path) : column.currency;
  }
  for (const { name, field, multiple } of collection.columns) {
    const isJson = multiple || ["json", "geoPoint"].includes(field);
    if (isJson && record[name] != null) row[name] = toJson(record[name]);
  }
  return row;
}

// A path is a list of relations, and then a field.
export function expandFor(paths) {
  const relations = paths.map((path) => path.slice(0, -1).join("."));
  return [...new Set(relations.filter(Boolean))].join(",");
}

export function valueAt(record, [name, ...rest]) {
  return rest.length ? valueAt(record?.expand?.[name], rest) : record?.[name];
}

export function quote(text) {
  return `"${text.replaceAll('"', '\\"')}"`;
}

// The names of the records that these point at, keyed by "collection/id".
export async function loadRelated(columns, records) {
  const names = {};
  for (const [name, pointing] of Map.groupBy(columns, (column) => column.relation)) {
    const target = schema.collections.get(name);
    const ids = pointing.flatMap((column) => records.flatMap((record) => record[column.name]));
    for (const record of (await target?.withIds([...new Set(ids.filter(Boolean))])) ?? []) {
      names[`${name}/${record.id}`] = target.nameOf(record);
    }
  }
  return names;
}

// See history/words.js for what a source is.
export const superuserSource = {
  get accounts() {
    return schema.accounts.name;
  },
  table: (name) => schema.collections.get(name),
  addressOf: (collection, id) => collection.address(id),
  mayUndo: () => true,
  async loadRecords(collection, ids) {
    const records = await collection.withIds(ids);
    const names = await loadRelated(collection.namingColumns, records);
    return records.map((record) => ({
      ...asRow(collection, record),
      name: collection.nameOf(record, names),
    }));
  },
};

// Which columns a form has, and the values that a new record's form begins with.

import { select } from "../api.js";
import { catalog, currencyKey, isEditable, targetOf } from "../catalog.js";

// Each column is as the catalog has it, with what the server's conventions add.
export function formColumns(table, row) {
  const { defaults = {}, moves = {}, byAddress = [] } = table.conventions;
  const kinds = [undefined, row ? "edit" : "create"];
  const columns = table.columns.filter((c) => isEditable(c) && kinds.includes(c.form));
  return columns.map((column) => {
    const { name } = column;
    const now = row?.[name] ?? "";
    const canFollow = (value) => !moves[name] || value === now || moves[name][now]?.includes(value);
    return {
      ...column,
      default: column.default ?? defaults[name],
      hasDefault: (column.default ?? defaults[name]) !== undefined,
      neverBlank: name in defaults,
      values: column.values?.filter(canFollow),
      byAddress: byAddress.includes(name),
      isCurrency: table.columns.some((amount) => amount.currency === name),
    };
  });
}

// As SQL would give them.
export function defaultRow(columns) {
  const withDefault = columns.filter((column) => column.hasDefault);
  return Object.fromEntries(withDefault.map((column) => [column.name, defaultOf(column)]));
}

function defaultOf(column) {
  let value = column.default;
  if (column.field === "relation" && value === "me") value = catalog.account.id;
  if (column.field === "date" && value === "now") {
    const now = new Date();
    const today = new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate()));
    value = (column.date === "day" ? today : now).toISOString();
  }
  if (column.multiple) return JSON.stringify([value].flat());
  return ["json", "geoPoint"].includes(column.field) ? JSON.stringify(value) : value;
}

// Follows the currency of an amount, which may be another field's or that of a picked record.
export class Currency {
  #lookups = new Map();

  // `typedValue(name)` gives the form's present value of a column, if it has that field.
  constructor(table, column, row, typedValue) {
    Object.assign(this, { table, column, row, typedValue });
    [this.source, ...this.path] = column.currency.split(".");
    this.found = row[currencyKey(column)];
  }

  get code() {
    if (this.path.length) return this.found;
    if (!this.table.has(this.source)) return this.source;
    return this.typedValue(this.source) ?? this.row[this.source];
  }

  async update() {
    const picked = () => this.typedValue(this.source) ?? this.row[this.source];
    const id = this.path.length > 0 && picked();
    if (!id) return;
    if (!this.#lookups.has(id)) {
      const target = targetOf(this.table.column(this.source));
      const code = target.currencySql({ currency: this.path.join(".") });
      const rows = await select(`SELECT ${code} AS code FROM ${target.sql} WHERE id = ?`, [id]);
      this.#lookups.set(id, rows[0]?.code);
    }
    if (id === picked()) this.found = this.#lookups.get(id);
  }
}

// Which columns a form has, and the values that a new record's form begins with.

import { quoted, select } from "../api.js";
import { currencyKey, declaredValue, isEditable, targetOf } from "../catalog.js";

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

// The values of a new record that this account's form does not ask for.
export function imposedValues(table) {
  const columns = table.columns.filter((column) => column.imposed !== undefined);
  return Object.fromEntries(columns.map((c) => [c.name, declaredValue(c, c.imposed)]));
}

// Most amounts are in the currency of the last one, so a form that needs one proposes that.
export async function lastCurrencies(table, columns) {
  const asked = columns.filter((column) => column.isCurrency && column.required);
  if (!asked.length || !table.has("created")) return {};
  const names = asked.map((column) => quoted(column.name));
  const [row] = await select(`SELECT ${names} FROM ${table.sql} ORDER BY created DESC LIMIT 1`);
  return row ?? {};
}

// As SQL would give them.
export function defaultRow(columns) {
  const withDefault = columns.filter((column) => column.hasDefault);
  return Object.fromEntries(withDefault.map((column) => [column.name, defaultOf(column)]));
}

function defaultOf(column) {
  const value = declaredValue(column, column.default);
  if (column.multiple) return JSON.stringify([value].flat());
  return ["json", "geoPoint"].includes(column.field) ? JSON.stringify(value) : value;
}

// Follows the currency of an amount, which may be another field's or that of a picked record.
export class Currency {
  #lookups = new Map();

  constructor(table, column, row, form) {
    Object.assign(this, { table, row, form });
    [this.source, ...this.path] = column.currency.split(".");
    this.found = row[currencyKey(column)];
  }

  get code() {
    if (this.path.length) return this.found;
    return this.table.has(this.source) ? this.#sourceValue : this.source;
  }

  get #sourceValue() {
    return this.form.typedValue(this.source) ?? this.row[this.source];
  }

  async update() {
    const id = this.path.length > 0 && this.#sourceValue;
    if (!id) return;
    if (!this.#lookups.has(id)) this.#lookups.set(id, await this.lookUp(id));
    if (id === this.#sourceValue) this.found = this.#lookups.get(id);
  }

  // The currency of the picked record.
  async lookUp(id) {
    const target = targetOf(this.table.column(this.source));
    const code = target.currencySql({ currency: this.path.join(".") });
    const rows = await select(`SELECT ${code} AS code FROM ${target.sql} WHERE id = ?`, [id]);
    return rows[0]?.code;
  }
}

// The history as an account sees it, with names from SQL. It is on each record's page.

import { select } from "../api.js";
import { catalog, currencyColumnsSql } from "../catalog.js";
import { addModule, href } from "../routes.js";
import { recordHistory } from "./feed.js";
import { DIRECTORY } from "./words.js";

// See words.js for what a source is.
export const accountSource = {
  // The table that `created_by` points at has the accounts' ids, and names that others may see.
  get accounts() {
    const authors = [...catalog.tables.values()].map((t) => t.column("created_by")?.relation);
    return [...authors, DIRECTORY, catalog.account.collectionName].find(accountSource.table);
  },
  table: (name) => catalog.tables.get(name),
  addressOf: (table, id) => href([table.name, id]),
  mayUndo: (entry) => entry.account === catalog.account.id,
  async loadRecords(table, ids) {
    const name = table.has("key")
      ? `coalesce(nullif("key", ''), ${table.labelSql})`
      : table.labelSql;
    const list = ["id", `${name} AS name`, ...currencyColumnsSql(table)];
    const rows = [];
    while (table.hasIds && ids.length) {
      const some = JSON.stringify(ids.splice(0, catalog.limits.maxRows));
      const sql = `SELECT ${list} FROM ${table.sql} WHERE id IN (SELECT value FROM json_each(?))`;
      rows.push(...(await select(sql, [some])));
    }
    return rows;
  },
};

addModule({ recordSection: (table, id) => recordHistory(accountSource, table, id) });

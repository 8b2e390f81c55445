// Which records the account may change. The page offers nothing else; the server has the last word.

import { call, quoted } from "./api.js";
import { loadRecord, truthSql } from "./catalog.js";

const WRITES = ["update", "delete"];
const canKey = (write) => `can ${write}`;

// The entries of a select list that `addRights` needs.
export function rightsColumnsSql(table) {
  return WRITES.map(
    (write) => `${truthSql(table.display.can?.[write])} AS ${quoted(canKey(write))}`,
  );
}

const RIGHTS = "its rights";

// Notes in each row what `rightsOf` gives.
export async function addRights(table, rows) {
  const ids = rows.map((row) => row.id);
  const asks = ids.length && WRITES.some((write) => table.writes.includes(write));
  const ruled = asks ? await call("POST", "api/context/rights", { table: table.name, ids }) : {};
  for (const row of rows) {
    const [write, remove] = WRITES.map((each) => ruled[each]?.includes(row.id) ?? false);
    row[RIGHTS] = {
      act: write,
      update: write && Boolean(row[canKey("update")]),
      delete: remove && Boolean(row[canKey("delete")]),
    };
  }
}

// `update` and `delete` say whether Edit and Delete are offered. An action has its own condition,
// so `act` needs the update rule alone: an approver decides a claim that they cannot edit.
export function rightsOf(row) {
  return row[RIGHTS];
}

// Undefined if the account sees no such record.
export async function loadRights(table, id) {
  const row = await loadRecord(table, id, rightsColumnsSql(table));
  if (row) await addRights(table, [row]);
  return row && rightsOf(row);
}

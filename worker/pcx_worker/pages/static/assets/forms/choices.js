// What a picker offers: records as `{ id, label, hint, inactive }`.

import { apiPath, call, quoted, select } from "../api.js";
import { catalog, declaredSql, literal } from "../catalog.js";
import { showDate } from "../values.js";

export const CHOICES_LISTED = 50;
const MAX_AMONG = 1000;
const MAX_WORDS = 8;
const MAX_HINTS = 3;
const STORED_DATE = /\d{4}-\d\d-\d\d [\d:.]{12}Z/g;

// Without a declared hint, a key, an address or a kind is the likeliest to tell two apart.
function hintSql(table) {
  if (table.display.hint) return table.hintSql;
  const tells = (c) => c.name === "key" || (["email", "select"].includes(c.field) && !c.multiple);
  const parts = table.columns.filter(tells).slice(0, MAX_HINTS);
  return `concat_ws(' · ', ${parts.map((c) => `nullif(${quoted(c.name)}, '')`).join() || "NULL"})`;
}

function withLocalDates(table, hint) {
  const column = table.display.hint?.map((name) => table.column(name)).find((each) => each?.date);
  return column
    ? hint.replace(STORED_DATE, (text) => showDate(text, { column }).textContent)
    : hint;
}

async function load(table, clauses, params) {
  const rows = await select(
    `SELECT id, ${table.labelSql} AS "its label", substr(${hintSql(table)}, 1, 200) AS "its hint",
       ${table.inactiveSql} AS "its inactive" FROM ${table.sql} ${clauses}`,
    params,
  );
  const choices = rows.map(Object.values).map(([id, label, hint, inactive]) => ({
    id,
    label: String(label),
    hint: [withLocalDates(table, hint), id === catalog.account.id && "you"]
      .filter(Boolean)
      .join(" · "),
    inactive: Boolean(inactive) && (table.has("disabled") ? "disabled" : "inactive"),
  }));
  // Where nothing else differs, the id does.
  const looks = Map.groupBy(choices, ({ label, hint }) => `${label}\n${hint}`.toLowerCase());
  for (const twin of [...looks.values()].filter((alike) => alike.length > 1).flat()) {
    twin.hint = [twin.hint, twin.id].filter(Boolean).join(" · ");
  }
  return choices;
}

// The SQL condition for the rows that a column's picker offers. SQL cannot read a table of roles,
// so its members come from the record API.
export async function offeredBy({ choices, among }) {
  if (!among) return choices;
  const [collection, relation] = among.split(".");
  const wanted = new URLSearchParams({ fields: relation, perPage: MAX_AMONG, skipTotal: true });
  const { items } = await call("GET", `${apiPath("collections", collection, "records")}?${wanted}`);
  const ids = items.flatMap((item) => item[relation] ?? []).map(literal);
  // With more members than one page holds, leaving some out would be worse than offering all.
  return items.length < MAX_AMONG ? `id IN (${ids}) AND (${choices || "TRUE"}\n)` : choices;
}

// The records that have every word in their name, hint or key. An exact key or name comes first.
// `condition` is SQL, or a promise of it.
export async function findChoices(table, condition, text) {
  const key = table.has("key") ? '"key"' : "''";
  const words = (text.match(/\S+/g) ?? []).slice(0, MAX_WORDS);
  const searched = `fold(concat_ws(' ', "its label", "its hint", ${key}))`;
  const tests = words.map((_, index) => `instr(${searched}, fold(?${index + 2}))`);
  return load(
    table,
    `WHERE ${declaredSql((await condition) || "TRUE")} AND (id = ?1 OR ${tests.join(" AND ") || "TRUE"})
     ORDER BY ?1 != '' AND fold(?1) IN (fold(${key}), fold("its label")) DESC, "its inactive",
       ${table.orderSql()}
     LIMIT ${CHOICES_LISTED}`,
    [text.trim(), ...words],
  );
}

export async function choiceWithId(table, id) {
  const [found] = await load(table, "WHERE id = ?", [id]);
  return found ?? { id, label: id };
}

export function isAddress(text) {
  return /^[^@\s]+@[^@\s.]+(\.[^@\s.]+)+$/.test(text);
}

// The account that has this address, or else the address itself, marked as having none.
export async function choiceWithAddress(table, email) {
  const { id } = await call("POST", "api/context/address", { email });
  return id ? choiceWithId(table, id) : { id: email, label: email, inactive: "no account" };
}

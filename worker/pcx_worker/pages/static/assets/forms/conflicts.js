// Finds out who changed what in a record while a form was open.

import { call, select } from "../api.js";
import { catalog, loadLabels } from "../catalog.js";
import { DIRECTORY } from "../history/words.js";
import { showValue } from "../values.js";

const SOMEONE = "Someone";
// Stands for every field that no later change names.
const CREATION = Symbol("creation");
const list = new Intl.ListFormat("en");

// The name of whoever last changed each field.
async function lastEditors(table, id) {
  const search = new URLSearchParams({ collection: table.name, record: id, order: "newest" });
  const { items } = await call("GET", `api/context/changes?${search}`);
  const accounts = catalog.tables.get(DIRECTORY);
  const rows = accounts
    ? await select(
        `SELECT id, ${accounts.labelSql} AS name FROM ${accounts.sql}
         WHERE id IN (SELECT value FROM json_each(?))`,
        [JSON.stringify(items.map((item) => item.account))],
      )
    : [];
  function nameOf({ account, grant }) {
    if (account === catalog.account.id) return grant ? "Your assistant" : "You";
    const name = rows.find((row) => row.id === account)?.name ?? SOMEONE;
    return grant ? `${name}'s assistant` : name;
  }
  const fieldsOf = (item) => (item.action === "create" ? [CREATION] : item.fields);
  return new Map(items.toReversed().flatMap((i) => fieldsOf(i).map((name) => [name, nameOf(i)])));
}

// Takes a newer row into the fields, and marks those that both sides changed. Gives a sentence
// such as "Ben changed Priority.", or "" if no field of the form has changed.
export async function mergeInto(fields, table, row) {
  const theirs = fields.filter((field) => field.isBehind(row));
  if (!theirs.length) return "";
  const columns = theirs.map((field) => field.column);
  const [editors, labels] = await Promise.all([
    lastEditors(table, row.id).catch(() => new Map()),
    loadLabels(columns, [row]).catch(() => ({})),
  ]);
  const who = (field) => editors.get(field.name) ?? editors.get(CREATION) ?? SOMEONE;
  for (const field of theirs.filter((each) => !each.merge(row))) {
    field.showConflict(row, who(field), showValue({ table, column: field.column, row, labels }));
  }
  const sentence = ([name, changed]) =>
    `${name} changed ${list.format(changed.map(({ column }) => column.title))}.`;
  return [...Map.groupBy(theirs, who)].map(sentence).join(" ");
}

// Both edits of a text, if they are in different lines. Otherwise null.
export function mergeLines(base, mine, theirs) {
  const lines = base.split("\n");
  const edits = [mine, theirs].map((text) => editOf(lines, text.split("\n")));
  const [first, second] = edits.sort((a, b) => a.start - b.start);
  if (first.end >= second.start) return null;
  const between = lines.slice(first.end, second.start);
  const parts = [lines.slice(0, first.start), first.lines, between, second.lines];
  return [...parts, lines.slice(second.end)].flat().join("\n");
}

// The one run of `before` that `after` replaces, and what replaces it.
function editOf(before, after) {
  const most = Math.min(before.length, after.length);
  let start = 0;
  let tail = 0;
  while (start < most && before[start] === after[start]) start += 1;
  while (tail < most - start && before.at(-1 - tail) === after.at(-1 - tail)) tail += 1;
  return { start, end: before.length - tail, lines: after.slice(start, after.length - tail) };
}

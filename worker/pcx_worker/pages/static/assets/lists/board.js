// A list as a board: a lane for each value of one column. A card moves by dragging, or by its button.

import { actionColumnsSql, actionsOn, runAction, updateOf } from "../actions.js";
import { quoted, select } from "../api.js";
import {
  catalog,
  declaredValue,
  isTelling,
  LABEL,
  literal,
  loadLabels,
  oneOfSql,
  targetOf,
} from "../catalog.js";
import { closeButton, openDialog } from "../dialog.js";
import { h, notice } from "../dom.js";
import { formatMoney } from "../money.js";
import { addRights, rightsColumnsSql, rightsOf } from "../rights.js";
import { choiceLabel, showValue } from "../values.js";
import { scrollFrame } from "./controls.js";
import { briefColumnsSql, filterKey, listedIn } from "./query.js";
import { linkColumn, opening, recordLink } from "./table.js";

const MAX_LANES = 20;
const CARDS_IN_A_LANE = 25;

export async function loadBoard(list) {
  const { table, board: column, columns, fromSql } = list;
  const [values, sums] = await Promise.all([laneValues(list), loadSums(list)]);
  const blank = sums.some((sum) => sum.value === "") ? [{ value: "", title: "None" }] : [];
  const lanes = [...blank, ...values].slice(0, MAX_LANES);
  for (const lane of lanes) {
    lane.sums = sums.filter((sum) => sum.value === lane.value);
    lane.count = countOf(lane.sums);
  }
  const most = Math.min(CARDS_IN_A_LANE, Math.ceil(catalog.limits.maxRows / MAX_LANES));
  const order = table.orderSql(list.sort);
  const ranked = `SELECT id, row_number() OVER (PARTITION BY ${quoted(column.name)} ORDER BY ${order})
    AS "its rank" ${fromSql} AND ${oneOfSql(
      column,
      lanes.map((lane) => lane.value),
    )}`;
  const selected = [
    ...briefColumnsSql(table, [...columns, column]),
    ...rightsColumnsSql(table),
    ...actionColumnsSql(table),
  ];
  const rows = await select(
    `SELECT ${selected} FROM ${table.sql}
     WHERE id IN (SELECT id FROM (${ranked}) WHERE "its rank" <= ${most}) ORDER BY ${order}`,
  );
  const [labels] = await Promise.all([loadLabels(columns, rows), addRights(table, rows)]);
  return { columns, lanes, rows, labels, total: countOf(sums) };
}

function countOf(sums) {
  return sums.reduce((count, sum) => count + sum.count, 0);
}

// The values that the list's filters leave, in their declared order.
async function laneValues(list) {
  const column = list.board;
  const filters = [...list.declaredFilters, ...list.ownFilters]
    .filter((filter) => filter.column === column && filter.body !== "*")
    .map(({ not, body }) => ({ not, values: listedIn(column, body) }));
  const table = targetOf(column);
  if (!table) {
    return column.values
      .filter((value) => filters.every(({ not, values }) => not !== values.includes(value)))
      .map((value) => ({ value, title: choiceLabel(value) }));
  }
  const own = (value) => literal(declaredValue(column, value));
  const kept = filters.map(({ not, values }) => `id ${not ? "NOT" : ""} IN (${values.map(own)})`);
  const used = `id IN (SELECT ${quoted(column.name)} ${list.fromSql})`;
  const lanes = await select(
    `SELECT id AS value, ${table.labelSql} AS title, ${table.hintSql} AS hint FROM ${table.sql}
     WHERE ${[...kept, `(NOT ${table.inactiveSql} OR ${used})`].join(" AND ")}
     ORDER BY ${table.orderSql()} LIMIT ${MAX_LANES}`,
  );
  // A hint that all lanes share tells none apart.
  const differ = lanes.some((lane) => lane.hint !== lanes[0].hint);
  return lanes.map((lane) => ({ ...lane, hint: differ && lane.hint }));
}

// Amounts in different currencies are never added up.
function loadSums({ table, view, board, fromSql }) {
  const amount = table.column(view.total);
  return select(
    `SELECT ${quoted(board.name)} AS value, ${amount?.money ? table.currencySql(amount) : "''"} AS unit,
       count(*) AS count, ${amount ? `sum(${quoted(amount.name)})` : "0"} AS amount
     ${fromSql} GROUP BY 1, 2`,
  );
}

export function drawBoard(list, board) {
  const left = board.total - countOf(board.lanes);
  // What is being dragged, as `{row, targets}`.
  const drag = {};
  return [
    left > 0 &&
      notice("warning", `${left} more are in lanes that do not fit. Filter, or see the list.`),
    scrollFrame(
      list.title,
      "board",
      board.lanes.map((lane) => drawLane(list, board, lane, drag)),
    ),
  ];
}

function drawLane(list, board, lane, drag) {
  const rows = board.rows.filter((row) => row[list.board.name] === lane.value);
  const amounts = lane.sums
    .filter((sum) => sum.amount)
    .map(({ amount, unit }) => formatMoney(amount, unit) ?? amount.toLocaleString());
  const whole = list.address({ as: "list", [filterKey(list.board)]: lane.value || "!*" });
  const element = h(
    "section",
    { class: "lane", "aria-label": lane.title },
    h("header", {}, h("h2", {}, lane.title), h("span", { class: "muted" }, String(lane.count))),
    list.view.total && h("p", { class: "help total" }, amounts.join(" + ") || "—"),
    lane.hint && h("p", { class: "help" }, lane.hint),
    h(
      "ol",
      {},
      rows.map((row) => drawCard(list, board, row, drag)),
    ),
    lane.count > rows.length && h("a", { class: "more", href: whole }, `See all ${lane.count}`),
  );
  element.ondragover = (event) => {
    if (!drag.targets?.includes(lane)) return;
    event.preventDefault();
    element.classList.add("target");
  };
  element.ondragleave = () => element.classList.remove("target");
  element.ondrop = (event) => {
    event.preventDefault();
    element.classList.remove("target");
    runAction(list.table, drag.row, moveOf(list, drag.row, lane));
  };
  return element;
}

// The write that takes a row to a lane, if the account may make it. A declared action that sets
// the lane's value is that write, since it knows what else must be set or asked.
function moveOf({ table, board: column }, row, { value }) {
  const from = row[column.name];
  const leadsThere = (action) => !action.table && action.set?.[column.name] === value;
  if (from === value || column.serverSet || (!value && column.required)) return undefined;
  const action = actionsOn(table, row).find(leadsThere);
  if (action) return action;
  const moves = table.conventions.moves?.[column.name];
  const isOpen = rightsOf(row).update && (!moves || moves[from]?.includes(value));
  return isOpen ? updateOf(row, { set: { [column.name]: value } }) : undefined;
}

function drawCard(list, { columns, lanes, labels }, row, drag) {
  const { table } = list;
  const link = linkColumn(list, columns) ?? columns[0];
  const facts = columns
    .filter((column) => column !== link && column !== list.board && isTelling(row[column.name]))
    .map((column) => h("span", { title: column.title }, showValue({ table, column, row, labels })));
  const targets = lanes.filter((lane) => moveOf(list, row, lane));
  const move = { "aria-label": `Move ${row[LABEL]}`, "data-key": `move ${row.id}` };
  const onclick = () => chooseLane(list, row, targets);
  const menu = h("button", { class: "quiet small move", ...move, onclick }, "Move");
  const attributes = {
    class: "card linked",
    draggable: String(targets.length > 0),
    ondragstart: () => Object.assign(drag, { row, targets }),
    ondragend: () => (drag.targets = undefined),
    onclick: opening(table, row),
  };
  return h(
    "li",
    attributes,
    recordLink({ table, column: link, row, labels }),
    h("div", { class: "facts" }, facts, targets.length > 0 && menu),
  );
}

function chooseLane(list, row, lanes) {
  function choice(lane) {
    function onclick() {
      dialog.close();
      runAction(list.table, row, moveOf(list, row, lane));
    }
    const hint = lane.hint && h("span", { class: "muted" }, lane.hint);
    return h("button", { onclick }, h("span", {}, lane.title), hint);
  }
  const dialog = openDialog(
    "Move to",
    h("p", { class: "muted subject" }, row[LABEL]),
    h(
      "div",
      { class: "stack lanes" },
      lanes.map(choice),
      h("div", { class: "actions" }, closeButton("Cancel")),
    ),
  );
}

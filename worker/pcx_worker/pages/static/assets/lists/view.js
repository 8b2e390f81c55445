// The page of a table or of a declared view: its search, its filters, and its rows.

import { emptyState, fill, h, icon, pageHeader } from "../dom.js";
import { liveRegion } from "../live.js";
import { href, remember } from "../routes.js";
import { drawBoard, loadBoard } from "./board.js";
import { searchBox } from "./controls.js";
import { filterChips, loadFilterLabels, openFilter } from "./filters.js";
import { List, listedIn } from "./query.js";
import { drawTable, loadTable } from "./table.js";

// The list through which each table was last seen.
const lastLists = new Map();

// Where a record's page leads back to.
export function listOf(table) {
  const list = lastLists.get(table);
  return { title: list?.title ?? table.title, href: list?.address() ?? href([table.name]) };
}

export function listView(table, view, params) {
  const list = new List(table, view, params);
  lastLists.set(table, list);
  const region = liveRegion(
    () => load(list),
    (data) => draw(list, data, change),
  );
  const create = h("a", { class: "button primary" }, icon("plus"), `New ${table.singular}`);
  const layout = h("div", { class: "layout" });
  function change(changes) {
    Object.assign(list.state, { page: "" }, changes);
    remember(list.address());
    followState();
    region.refresh();
  }
  const allColumns = h("input", {
    type: "checkbox",
    checked: Boolean(list.state.all),
    onchange: () => change({ all: allColumns.checked && "1", page: list.state.page }),
  });
  const shownAs = (name, title, as) =>
    h("button", { onclick: () => change({ as, all: "" }) }, icon(name), title);
  const [asBoard, asList] = [shownAs("board", "Board", ""), shownAs("list", "List", "list")];
  function followState() {
    create.href = href([table.name, "-", "new"], presetOf(list));
    asBoard.ariaPressed = String(Boolean(list.board));
    asList.ariaPressed = String(!list.board);
  }
  fill(
    layout,
    view?.board
      ? h("div", { class: "switch", role: "group", "aria-label": "Show as" }, asBoard, asList)
      : h("label", { class: "choice" }, allColumns, "All columns"),
  );
  followState();
  return [
    pageHeader({ title: list.title, actions: table.writes.includes("create") && create }),
    h(
      "div",
      { class: "toolbar" },
      searchBox(list.state.q, (q) => change({ q })),
      h("button", { onclick: () => openFilter(list, change) }, icon("filter"), "Filter"),
      layout,
    ),
    region,
  ];
}

// A record made from a list that is filtered to one value starts with that value.
function presetOf(list) {
  const single = [...list.ownFilters, ...list.declaredFilters].find(
    ({ column, not, body }) =>
      column.relation && !not && !["*", "me"].includes(body) && listedIn(column, body).length === 1,
  );
  return single ? { where: single.column.name, is: single.body } : {};
}

async function load(list) {
  const [isBoard, state] = [Boolean(list.board), { ...list.state }];
  const [rows, names] = await Promise.all([
    isBoard ? loadBoard(list) : loadTable(list),
    loadFilterLabels([...list.declaredFilters, ...list.ownFilters]),
  ]);
  // With the state among the data, a new filter is drawn even if it leaves the same rows.
  return { ...rows, names, isBoard, state };
}

function draw(list, data, change) {
  const rows = data.isBoard ? drawBoard : drawTable;
  return [
    filterChips(list, data.names, change),
    data.total ? rows(list, data, change) : nothing(list),
  ];
}

function nothing({ isNarrowed, view }) {
  if (isNarrowed) return emptyState("Nothing matches", "Try other words, or remove a filter.");
  if (view.name) return emptyState(view.empty ?? "Nothing here", "");
  return emptyState("No records yet", "Records that you may see will appear here.");
}

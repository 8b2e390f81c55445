// The frame around the views: the menu, and who is signed in.

import { query, select, signOut } from "./api.js";
import { catalog, truthSql } from "./catalog.js";
import { h, icon, logo } from "./dom.js";
import { List } from "./lists/query.js";
import { listOf } from "./lists/view.js";
import { keepLive, liveRegion } from "./live.js";
import { currentRoute, href } from "./routes.js";

const RECORDS_IN_THE_MENU = 20;

// `links` are the entries that modules add, and `onNavigate` hears of a click on any entry.
export function frame({ name, links, main, onNavigate }) {
  const { account } = catalog;
  const toggleMenu = () => (menu.ariaExpanded = String(menu.ariaExpanded !== "true"));
  const menu = h(
    "button",
    { class: "quiet menu", "aria-label": "Menu", "aria-expanded": "false", onclick: toggleMenu },
    icon("menu"),
  );
  function closeMenuOnEscape({ key }) {
    if (key !== "Escape" || menu.ariaExpanded !== "true") return;
    toggleMenu();
    menu.focus();
  }
  function onclick({ target }) {
    if (!target.closest("a")) return;
    menu.ariaExpanded = "false";
    onNavigate();
  }
  const status = h("span", { class: "status" }, "Connecting");
  keepLive((connected) => {
    status.textContent = connected ? "Live" : "Reconnecting";
    status.classList.toggle("connected", connected);
  });
  const leave = { class: "quiet", "aria-label": "Sign out", title: "Sign out", onclick: signOut };
  const sidebar = h(
    "aside",
    { class: "sidebar", onkeydown: closeMenuOnEscape },
    h("div", { class: "brand" }, logo(), h("strong", {}, name), menu),
    h("nav", { "aria-label": "Main", onclick }, entries(links)),
    h(
      "div",
      { class: "account" },
      h("div", {}, h("strong", { title: account.email }, account.name || account.email), status),
      h("button", leave, icon("leave")),
    ),
  );
  return [
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to content"),
    h("div", { class: "frame" }, sidebar, main),
    h("div", { class: "toasts", role: "status" }),
  ];
}

// The app's own work comes first, then what modules add. With views, the tables are folded away.
function entries(links) {
  const groups = Map.groupBy(links, (entry) => entry.group);
  const own = (groups.get(undefined) ?? []).map(link);
  groups.delete(undefined);
  const tables = [...catalog.tables.values()].map(({ name, title }) =>
    link({ segments: [name], icon: "table", title }),
  );
  const hasViews = catalog.views.size > 0;
  const isFolded = hasViews || own.length > 0;
  return [
    own,
    hasViews && liveRegion(loadViews, drawViews),
    tables.length > 0 && h("details", { open: !isFolded }, h("summary", {}, "Tables"), tables),
    [...groups].map(([group, members]) => [h("h2", {}, group), members.map(link)]),
  ];
}

function link({ segments, icon: name, title, count, bold }) {
  return h(
    "a",
    { href: href(segments), class: bold ? "bold" : null },
    name && icon(name),
    h("span", {}, title),
    count > 0 && h("b", { class: "count" }, count.toLocaleString()),
  );
}

// The menu must outlast a query that fails, so it then goes without its counts and records.
async function loadViews() {
  const lists = [...catalog.views.values()].map((view) => new List(view.table, view, {}));
  const counted = lists.filter(({ view }) => view.count);
  const counting = counted.map(({ fromSql }) => `(SELECT count(*) ${fromSql})`);
  const recordsOf = ({ table, view, fromSql, sort }) =>
    select(
      `SELECT id, ${table.labelSql} AS "its name", ${view.bold ? truthSql(view.bold) : 0} AS "is bold"
       ${fromSql} ORDER BY ${table.orderSql(sort)} LIMIT ${RECORDS_IN_THE_MENU}`,
    ).catch(() => []);
  const [counts, ...records] = await Promise.all([
    counted.length > 0 && query(`SELECT ${counting}`).catch(() => false),
    ...lists.map((list) => (list.view.menu ? recordsOf(list) : [])),
  ]);
  return lists.map((list, index) => ({
    name: list.view.name,
    count: counts.rows?.[0][counted.indexOf(list)],
    records: records[index],
  }));
}

function drawViews(views) {
  queueMicrotask(markCurrent);
  return views.map(({ name, count, records }) => {
    const { table, title, board, menu } = catalog.views.get(name);
    const record = ({ id, "its name": title, "is bold": bold }) =>
      link({ segments: [table.name, id], title, bold });
    const shape = board ? "board" : menu ? "chat" : "list";
    return [
      link({ segments: ["-", "view", name], icon: shape, title, count }),
      records.length > 0 && h("div", { class: "members" }, records.map(record)),
    ];
  });
}

// Marks the entry of the open page, or else of the list that led to it.
export function markCurrent() {
  const { segments } = currentRoute();
  const links = [...document.querySelectorAll("nav[aria-label=Main] a")];
  const table = catalog.tables.get(segments[0]);
  const candidates = [
    ...[3, 2]
      .filter((size) => size <= segments.length)
      .map((size) => href(segments.slice(0, size))),
    table && segments.length > 1 && listOf(table).href.split("?")[0],
    href(segments.slice(0, 1)),
  ];
  const current = candidates
    .map((address) => links.find((each) => each.getAttribute("href") === address))
    .find(Boolean);
  for (const each of links) each.ariaCurrent = each === current ? "page" : null;
}

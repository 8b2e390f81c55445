// Starts the page: signs in, draws the frame, and shows the view that the address names.

import { apiPath, call, select, signOut, token } from "./api.js";
import { catalog, loadCatalog, mainTablesFirst } from "./catalog.js";
import { emptyState, fill, h, notice, pageHeader } from "./dom.js";
import { removeStaleDrafts } from "./drafts.js";
import { frame, markCurrent } from "./frame.js";
import { List } from "./lists/query.js";
import { listOf, listView } from "./lists/view.js";
import "./modules.js";
import { loadRights } from "./rights.js";
import { currentRoute, modulesFor, remember } from "./routes.js";
import { formView } from "./views/form.js";
import { recordView } from "./views/record.js";
import { signIn } from "./views/sign-in.js";

const main = h("main", { tabindex: -1 });
// Where the reader was in each list, by its address. The menu starts a list afresh.
const places = new Map();

async function start() {
  let info = await call("GET", "api/context/info");
  catalog.draftOwner = info.draftOwner;
  await removeStaleDrafts();
  const session = token.get() ? await resume() : await signIn(info);
  token.set(session.token);
  // The app tells more of itself to one who has signed in.
  if (!info.draftOwner) info = await call("GET", "api/context/info");
  Object.assign(catalog, { account: session.record, draftOwner: info.draftOwner });
  if (!isSuperuser()) await loadCatalog(info);
  const links = modules().flatMap((module) => module.links?.() ?? []);
  fill(document.body, frame({ name: info.name, links, main, onNavigate: () => places.clear() }));
  history.scrollRestoration = "manual";
  addEventListener("hashchange", ({ oldURL }) => {
    keepPlace(new URL(oldURL).hash);
    showRoute({ moveFocus: true });
  });
  addEventListener("keydown", focusSearchOnSlash);
  await showRoute({ moveFocus: false });
}

function resume() {
  const claims = token.get().split(".")[1].replaceAll("-", "+").replaceAll("_", "/");
  const { collectionId } = JSON.parse(atob(claims));
  return call("POST", apiPath("collections", collectionId, "auth-refresh"));
}

// SQL is for accounts. A superuser has no catalog, and gets only the modules made for one.
function isSuperuser() {
  return catalog.account.collectionName === "_superusers";
}

function modules() {
  return modulesFor({ superusers: isSuperuser() });
}

let latest = 0;

async function showRoute({ moveFocus }) {
  const turn = ++latest;
  const view = await viewFor(currentRoute()).catch((error) => notice("error", error.message));
  if (turn !== latest) return;
  fill(main, view);
  markCurrent();
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? (moveFocus ? main : null))?.focus({ preventScroll: true });
  if (places.has(location.hash)) returnTo(places.get(location.hash), turn);
}

function keepPlace(address) {
  const rows = main.querySelector(".scroll");
  if (!rows) return;
  const link = location.hash;
  places.set(address, { top: scrollY, left: rows.scrollLeft, link });
}

// The rows come later than the view, so this waits for them.
function returnTo(place, turn) {
  if (turn !== latest) return;
  if (main.querySelector("[aria-busy=true]")) {
    requestAnimationFrame(() => returnTo(place, turn));
    return;
  }
  scrollTo(0, place.top);
  main.querySelector(".scroll")?.scrollTo(place.left, 0);
  const links = [...main.querySelectorAll(".scroll a")];
  links.find((link) => link.getAttribute("href") === place.link)?.focus({ preventScroll: true });
}

async function viewFor({ segments, params }) {
  for (const module of modules()) {
    const view = await module.view?.({ segments, params });
    if (view) return view;
  }
  if (!segments.length) return home();
  const [name, id, action] = segments;
  const declared = name === "-" && id === "view" && catalog.views.get(action);
  if (declared) return listView(declared.table, declared, params);
  const table = catalog.tables.get(name);
  if (table && !id) return listView(table, null, params);
  if (table?.hasIds && id === "-" && action === "new") {
    return table.writes.includes("create")
      ? formView(table, null, params)
      : refusal(table, "add to");
  }
  if (table?.hasIds && action === "edit") {
    const rights = await loadRights(table, id);
    return rights?.update === false
      ? refusal(table, "edit this record of")
      : formView(table, id, {});
  }
  if (table?.hasIds && !action) return recordView(table, id);
  return [
    pageHeader({ title: "Not found" }),
    emptyState("There is no such page", "Choose one from the menu."),
  ];
}

function refusal(table, write) {
  return [
    pageHeader({ title: "Not allowed", parent: listOf(table) }),
    emptyState(`Your account cannot ${write} ${table.title}`, ""),
  ];
}

// The first list that has something for this account: the bills are empty outside finance.
async function home() {
  const tables = mainTablesFirst();
  const declared = catalog.pages.home.flatMap((name) => {
    const view = catalog.views.get(name);
    const table = view?.table ?? (!(name in catalog.pages.views) && catalog.tables.get(name));
    return table ? [new List(table, view, {})] : [];
  });
  const guessed = catalog.filtered ? tables.filter((table) => table.writes.length) : [];
  const lists = declared.length ? declared : guessed.map((table) => new List(table, null, {}));
  const list = (await firstWithRows(lists)) ?? lists[0] ?? new List(tables[0], null, {});
  if (currentRoute().segments.length) return null;
  remember(list.address());
  return viewFor(currentRoute());
}

async function firstWithRows(lists) {
  for (const list of lists) {
    const rows = await select(`SELECT 1 ${list.fromSql} LIMIT 1`).catch(() => null);
    if (rows?.length !== 0) return list;
  }
}

function focusSearchOnSlash(event) {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
}

start().catch((error) => {
  if (error.status === 401) return; // The page is reloading to sign in.
  const retry = h("button", { onclick: () => location.reload() }, "Try again");
  const leave = token.get() && h("button", { onclick: signOut }, "Sign out");
  const card = h("div", { class: "card" }, notice("error", error.message), retry, leave);
  fill(document.body, h("main", { class: "sign-in" }, card));
});

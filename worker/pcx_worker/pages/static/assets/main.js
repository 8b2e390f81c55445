// Starts the page: signs in, draws the frame, and shows the view that the address names.

import { apiPath, call, select, signOut, token } from "./api.js";
import { catalog, loadCatalog, mainTablesFirst } from "./catalog.js";
import { emptyState, fill, h, icon, notice, pageHeader } from "./dom.js";
import { keepLive } from "./live.js";
import "./modules.js";
import { currentRoute, href, modulesFor, remember } from "./routes.js";
import { formView } from "./views/form.js";
import { recordView } from "./views/record.js";
import { signIn } from "./views/sign-in.js";
import { tableView } from "./views/table.js";

const main = h("main", { tabindex: -1 });

async function start() {
  const info = await call("GET", "api/context/info");
  const session = token.get() ? await resume() : await signIn(info);
  token.set(session.token);
  catalog.account = session.record;
  if (!isSuperuser()) await loadCatalog();
  fill(document.body, frame(info, session.record));
  addEventListener("hashchange", () => showRoute({ moveFocus: true }));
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

function frame(info, account) {
  const link = (segments, iconName, title) =>
    h("a", { href: href(segments) }, icon(iconName), h("span", {}, title));
  const links = modules().flatMap((module) => module.links?.() ?? []);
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
  const status = h("span", { class: "status" }, "Connecting");
  keepLive((connected) => {
    status.textContent = connected ? "Live" : "Reconnecting";
    status.classList.toggle("connected", connected);
  });
  const sidebar = h(
    "aside",
    { class: "sidebar", onkeydown: closeMenuOnEscape },
    h(
      "div",
      { class: "brand" },
      h("img", { src: "assets/icon.svg", alt: "" }),
      h("strong", {}, info.name),
      menu,
    ),
    h(
      "nav",
      { "aria-label": "Main", onclick: () => (menu.ariaExpanded = "false") },
      [...Map.groupBy(links, (entry) => entry.group)].map(([group, entries]) => [
        group && h("h2", {}, group),
        entries.map((entry) => link(entry.segments, entry.icon, entry.title)),
      ]),
      catalog.tables.size > 0 && h("h2", {}, "Tables"),
      [...catalog.tables.values()].map((table) => link([table.name], "table", table.title)),
    ),
    h(
      "div",
      { class: "account" },
      h("div", {}, h("strong", { title: account.email }, account.name || account.email), status),
      h(
        "button",
        { class: "quiet", "aria-label": "Sign out", title: "Sign out", onclick: signOut },
        icon("leave"),
      ),
    ),
  );
  return [
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to content"),
    h("div", { class: "frame" }, sidebar, main),
    h("div", { class: "toasts", role: "status" }),
  ];
}

async function showRoute({ moveFocus }) {
  const home = !currentRoute().segments.length && (await homeTable());
  if (home && !currentRoute().segments.length) remember(href([home.name]));
  const address = location.hash;
  const route = currentRoute();
  const section = href(route.segments.slice(0, route.segments[0] === "-" ? 2 : 1));
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
  }
  const view = await viewFor(route).catch((error) => notice("error", error.message));
  if (address !== location.hash) return;
  fill(main, view);
  scrollTo(0, 0);
  (main.querySelector("[autofocus]") ?? (moveFocus ? main : null))?.focus({ preventScroll: true });
}

async function viewFor({ segments, params }) {
  for (const module of modules()) {
    const view = await module.view?.({ segments, params });
    if (view) return view;
  }
  const [name, id, action] = segments;
  const table = catalog.tables.get(name);
  if (table && !id) return tableView(table, params);
  if (table?.hasIds) {
    if (id === "-" && action === "new") return formView(table, null, params);
    if (action === "edit") return formView(table, id, {});
    if (!action) return recordView(table, id);
  }
  return [
    pageHeader({ title: "Not found" }),
    emptyState("There is no such page", "Choose a table from the menu."),
  ];
}

// A filtered app's main table can be empty for this account, as the bills are outside finance.
async function homeTable() {
  const tables = mainTablesFirst();
  const candidates = catalog.filtered ? tables.filter((table) => table.writes.length) : [];
  for (const table of candidates) {
    const rows = await select(`SELECT 1 FROM ${table.sql} LIMIT 1`).catch(() => null);
    if (rows?.length !== 0) return table;
  }
  return tables[0];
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

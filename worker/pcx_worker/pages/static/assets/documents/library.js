// All the documents of a table by group, and the search in them.

import { select } from "../api.js";
import { catalog, declaredSql, targetOf } from "../catalog.js";
import { emptyState, h, icon, notice, pageHeader } from "../dom.js";
import { pageNumber, searchBox } from "../lists/controls.js";
import { liveRegion } from "../live.js";
import { href, remember } from "../routes.js";

const PAGE_SIZE = 100;

export async function libraryView(documents, params) {
  const { table } = documents;
  let [query, page] = [params.q ?? "", pageNumber(params.page)];
  function onSearch(text) {
    [query, page] = [text, 1];
    remember(href([table.name], { q: text }));
    region.refresh();
  }
  const canCreate = await mayCreate(documents);
  const region = liveRegion(
    () => load(documents, query.trim(), page),
    (data) => (data.query ? drawHits(table, data) : drawGroups(table, data)),
  );
  const create = { class: "button primary", href: href([table.name, "-", "new"]) };
  return [
    pageHeader({
      title: table.title,
      actions: canCreate && h("a", create, icon("plus"), `New ${table.singular}`),
    }),
    h(
      "div",
      { class: "toolbar" },
      searchBox(query, onSearch, `Search ${table.title.toLowerCase()}`),
    ),
    region,
  ];
}

// Not for someone who sees groups, but may write in none of them.
async function mayCreate({ table, group }) {
  if (!table.writes.includes("create")) return false;
  if (!group?.choices) return true;
  const sql = `SELECT max(${declaredSql(group.choices)}) AS any FROM ${targetOf(group).sql}`;
  return (await select(sql))[0].any !== 0;
}

async function load(documents, query, page) {
  if (/[\p{L}\p{N}]/u.test(query)) return { query, ...(await documents.search(query)) };
  const size = Math.min(PAGE_SIZE, catalog.limits.maxRows - 1);
  const entries = await documents.list(size + 1, (page - 1) * size);
  return { entries: entries.slice(0, size), hasMore: entries.length > size, page };
}

function entryOf(table, { id, title }, detail, badge) {
  const link = h("a", { href: href([table.name, id]) }, title || "Untitled");
  return h("li", {}, h("h3", {}, link, badge), detail && h("p", { class: "muted" }, detail));
}

function drawGroups(table, { entries, hasMore, page }) {
  if (!entries.length) return emptyState("Nothing here yet", "What is published will appear here.");
  const section = (group) =>
    h(
      "section",
      { class: "library" },
      group[0].groupName && h("h2", {}, group[0].groupName),
      h(
        "ul",
        { class: "card" },
        group.map((entry) => entryOf(table, entry, entry.summary)),
      ),
    );
  const turn = (title, to) =>
    h("a", { class: "button", href: href([table.name], { page: to }) }, title);
  return [
    [...Map.groupBy(entries, (entry) => entry.group).values()].map(section),
    h(
      "div",
      { class: "actions" },
      page > 1 && turn("Previous", page - 1),
      hasMore && turn("Next", page + 1),
    ),
  ];
}

function drawHits(table, { query, entries, hasMore, notice: advice }) {
  if (!entries.length)
    return emptyState("Nothing matches", "Try other words, or clear the search.");
  function hit(entry) {
    const badge = entry.groupName && h("span", { class: "badge plain" }, entry.groupName);
    return entryOf(table, entry, marked(plain(entry.excerpt || entry.summary), query), badge);
  }
  return [
    advice && notice("warning", advice),
    h("section", { class: "library" }, h("ul", { class: "card" }, entries.map(hit))),
    hasMore && h("p", { class: "muted" }, "These are the best matches. Add words to narrow them."),
  ];
}

// An excerpt is cut from the middle of Markdown, so it cannot be parsed. Its marks are dropped.
function plain(excerpt) {
  return excerpt.replace(/\[\^\d+\]?|\[\[(?:[^\]|]*\|)?|\]\]|\*\*|`|^#+ |[|:-]{3,}|\|/gm, "");
}

function marked(text, query) {
  const fold = (word) => word.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const wanted = fold(query).match(/[\p{L}\p{N}]{3,}/gu) ?? [];
  const isWanted = (word) => wanted.some((start) => fold(word).startsWith(start));
  return text.split(/([\p{L}\p{M}\p{N}]+)/u).map((w) => (isWanted(w) ? h("mark", {}, w) : w));
}

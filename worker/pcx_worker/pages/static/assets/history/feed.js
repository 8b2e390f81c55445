// A list of changes, newest first, each with who made it and a way to undo it.

import { call } from "../api.js";
import { emptyState, fill, h } from "../dom.js";
import { liveRegion } from "../live.js";
import { showDate } from "../values.js";
import { previewUndo } from "./undo.js";
import { loadNames, Words } from "./words.js";

const PAGE_SIZE = 50;
const LINES_SHOWN = 5;

// The account's grants, ended ones too. A superuser gets everyone's.
export async function loadGrants() {
  return (await call("GET", "api/context/grants?ended=true")).items;
}

// A live region. `query` selects as `GET /api/context/changes` does.
export function changeFeed(source, query) {
  let pages = 1;
  async function load() {
    const entries = [];
    let page = { cursor: "", hasMore: true };
    for (let read = 0; read < pages && page.hasMore; read += 1) {
      const range = { order: "newest", limit: PAGE_SIZE, after: page.cursor };
      page = await call(
        "GET",
        `api/context/changes?${new URLSearchParams({ ...query, ...range })}`,
      );
      entries.push(...page.items);
    }
    const [names, grants] = await Promise.all([loadNames(source, entries), loadGrants()]);
    const labels = Object.fromEntries(grants.map(({ id, label }) => [id, label]));
    return { entries, names, labels, hasMore: page.hasMore };
  }
  function showOlder() {
    pages += 1;
    feed.refresh();
  }
  function draw({ entries, names, labels, hasMore }) {
    const words = new Words(source, names, entries);
    const changes = [...Map.groupBy(entries, (entry) => entry.change).values()];
    const item = (change) => drawChange(change, { source, query, words, labels, feed });
    return [
      h("ol", {}, changes.map(item)),
      hasMore && h("button", { "data-key": "older", onclick: showOlder }, "Show older"),
      !hasMore && !changes.length && nothingYet(),
    ];
  }
  const feed = liveRegion(load, draw);
  return feed;
}

// One record's history. It reads nothing until it is opened, and then stays current.
export function recordHistory(source, table, id) {
  const query = { collection: table.name, record: id };
  function ontoggle() {
    fill(content, section.open && changeFeed(source, query));
  }
  const content = h("div");
  const summary = h("summary", {}, "History");
  const section = h("details", { class: "card padded history", ontoggle }, summary, content);
  return section;
}

function nothingYet() {
  return emptyState("No changes", "Nothing has changed in the time for which history is kept.");
}

function drawChange(entries, { source, query, words, labels, feed }) {
  const [{ change, at, grant }] = entries;
  // A job or a command can write as several accounts.
  const authors = new Set(entries.map((entry) => words.account(entry.account)));
  const label = labels[grant] ?? "an assistant";
  const isUndone = entries.every((entry) => entry.undoneBy);
  // What was asked for comes before what the app derived from it.
  const asked = entries.filter((entry) => !entry.derived).reverse();
  const ordered = [...asked, ...entries.filter((entry) => entry.derived).reverse()];
  const say = (entry) => (query.record ? words.deed(entry) : words.entry(entry));
  const lines = ordered.map((entry) => h("li", {}, say(entry)));
  const rest = lines.splice(Math.min(asked.length || LINES_SHOWN, LINES_SHOWN));
  const undo = () => previewUndo(source, { changes: [change] }, feed.refresh);
  return h(
    "li",
    { class: "change" },
    h(
      "div",
      {},
      h("ul", { class: "deeds" }, lines),
      rest.length > 0 &&
        h(
          "details",
          {},
          h("summary", {}, `${rest.length} more`),
          h("ul", { class: "deeds" }, rest),
        ),
      h(
        "p",
        { class: "help" },
        [...authors].join(", "),
        grant && `, through ${label}`,
        " · ",
        showDate(at),
      ),
    ),
    isUndone
      ? h("span", { class: "badge plain" }, "Undone")
      : source.mayUndo(entries[0]) &&
          h("button", { "data-key": `undo ${change}`, onclick: undo }, "Undo…"),
  );
}

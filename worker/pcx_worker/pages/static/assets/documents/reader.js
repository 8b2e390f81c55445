// One document, as a formatted page.

import { loadLabels, targetOf } from "../catalog.js";
import { emptyState, h, notice, pageHeader } from "../dom.js";
import { liveRegion } from "../live.js";
import { href } from "../routes.js";
import { showDate, showValue } from "../values.js";
import { missingRecord } from "../views/record.js";
import { drawText, loadText } from "./text.js";

export function readerView(documents, id, { version }) {
  return liveRegion(
    () => load(documents, id, version),
    (data) => (data.row ? draw(documents, data) : missingRecord(documents.table)),
  );
}

async function load(documents, id, version) {
  const { spec, group, author } = documents;
  const { row, text, canEdit } = await documents.load(id, version);
  if (!text) return { row, canEdit };
  const [content, history, linking] = await Promise.all([
    documents
      .cited(text)
      .then((all) => loadText(documents, text[spec.text], row[spec.within], all)),
    documents.history(row),
    documents.linkingTo(id),
  ]);
  const labels = await loadLabels([group, author].filter(Boolean), [row, text, ...history]);
  return { row, text, canEdit, content, history, linking, labels };
}

function draw(documents, data) {
  const { table, spec } = documents;
  const { row, text, canEdit } = data;
  const address = href([table.name, row.id]);
  const header = pageHeader({
    title: text?.[spec.title] || row[spec.slug] || "Untitled",
    parent: { title: table.title, href: href([table.name]) },
    description: text && byline(documents, data),
    actions: canEdit && h("a", { class: "button primary", href: `${address}/edit` }, "Edit"),
  });
  if (!text) return [header, emptyState("Nothing is published here yet", "")];
  const isOld = spec.versions && text.id !== row[spec.versions.current];
  const present = h("a", { href: address }, "Read the current one.");
  return h(
    "div",
    { class: "document-page" },
    header,
    isOld && notice("warning", "This is not the current text. ", present),
    h(
      "div",
      { class: "columns" },
      h("article", { class: "document" }, drawText(documents, data.content)),
      h("aside", { class: "stack" }, backlinks(table, data), versions(documents, data)),
    ),
  );
}

function authorOf({ author }, text, labels) {
  return author && labels[`${targetOf(author)?.name}/${text[author.name]}`];
}

function byline(documents, { row, text, labels }) {
  const { table, group } = documents;
  const name = authorOf(documents, text, labels);
  return [
    group && [showValue({ table, column: group, row, labels }), " · "],
    text.updated && ["Edited ", showDate(text.updated)],
    name && ` by ${name}`,
  ];
}

function panel(title, items) {
  const list = items.map((item) => h("li", {}, item));
  return list.length > 0 && h("section", { class: "side" }, h("h2", {}, title), h("ul", {}, list));
}

function backlinks(table, { linking }) {
  const link = ({ id, title }) => h("a", { href: href([table.name, id]) }, title);
  return panel("Linked from", linking.map(link));
}

function versions(documents, { row, text, history, labels }) {
  function entry(version, index) {
    const address = href([documents.table.name, row.id], { version: index && version.id });
    const current = version.id === text.id && "true";
    return [
      h("a", { href: address, "aria-current": current }, showDate(version.created)),
      h("div", { class: "muted" }, authorOf(documents, version, labels)),
    ];
  }
  return history.length > 1 && panel("Versions", history.map(entry));
}

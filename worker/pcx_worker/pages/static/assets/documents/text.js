// A document's text as the reader and the preview show it, with its links and its sources.

import { targetOf } from "../catalog.js";
import { h } from "../dom.js";
import { drawMarkdown, parseMarkdown } from "../markdown.js";
import { href } from "../routes.js";
import { showValue } from "../values.js";

export function targetsIn(tokens, type) {
  return [...new Set(tokens.filter((token) => token.type === type).map((t) => t.attrs.target))];
}

// `cited` has the id of what each marker cites.
export async function loadText(documents, markdown, group, cited) {
  const [tokens] = await parseMarkdown([markdown]);
  const linked = await documents.named(targetsIn(tokens, "page_link"), group);
  return { tokens, linked, cited, quotations: await documents.quotations(cited) };
}

export function drawText(documents, { tokens, linked, cited, quotations }, { newTab } = {}) {
  const notes = new Map();
  for (const marker of targetsIn(tokens, "citation").map(Number)) {
    const row = quotations.rows.find(({ id }) => id === cited[marker]);
    if (row) notes.set(marker, drawNote(documents, marker, row, quotations.labels));
  }
  function pageLink(slug, label) {
    const entry = linked.find((each) => each.slug === slug);
    if (!entry) return broken(label || slug, `There is no ${documents.table.singular} ${slug}`);
    const address = href([documents.table.name, entry.id]);
    return h("a", { href: address, target: newTab && "_blank" }, label || entry.title);
  }
  function citation(marker) {
    const note = notes.get(marker);
    if (!note) return h("sup", {}, broken(`[${marker}]`, "This marker cites nothing"));
    const title = note.querySelector("q").textContent;
    const attributes = { type: "button", class: "link", title, "aria-label": `Source ${marker}` };
    return h("sup", {}, h("button", { ...attributes, onclick: () => note.focus() }, `[${marker}]`));
  }
  const { slug, citations } = documents.spec;
  const marks = { ...(slug && { pageLink }), ...(citations && { citation }) };
  const sorted = [...notes].sort(([a], [b]) => a - b).map(([, note]) => note);
  return [
    drawMarkdown(tokens, { ...marks, reflow: true }),
    notes.size > 0 &&
      h("section", { class: "sources" }, h("h2", {}, "Sources"), h("ol", {}, sorted)),
  ];
}

function broken(text, title) {
  return h("span", { class: "broken", title }, text);
}

function drawNote(documents, marker, row, labels) {
  const { quote, source, place } = documents.spec.citations;
  const table = targetOf(documents.evidence);
  const origin = source && showValue({ table, column: table.column(source), row, labels });
  const passage = h("a", { href: href([table.name, row.id]) }, row[place] || table.singular);
  return h(
    "li",
    { value: marker, tabindex: -1 },
    h("q", {}, row[quote]),
    h("div", { class: "muted" }, origin && [origin, " · "], passage),
  );
}

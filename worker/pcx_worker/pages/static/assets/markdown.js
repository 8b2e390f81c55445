// Shows Markdown. The server parses it, and the page builds elements from a fixed list of tags.

import { call } from "./api.js";
import { h } from "./dom.js";

// What the server takes in one request.
const MAX_TEXTS = 200;
const MAX_CHARACTERS = 250000;
const MAX_CACHED = 2000;
const MAX_DEPTH = 40;
const TAGS = /^(p|blockquote|[uo]l|li|em|strong|s|table|thead|tbody|tr|t[hd])$/;

const cache = new Map();

// The tokens of each text, in order.
export async function parseMarkdown(texts) {
  const known = new Map(texts.map((text) => [text, cache.get(text)]));
  const unknown = [...known.keys()].filter((text) => !known.get(text) && text);
  if (cache.size > MAX_CACHED) cache.clear();
  for (const batch of batches(unknown.filter((text) => text.length <= MAX_CHARACTERS))) {
    const { documents } = await call("POST", "api/context/markdown", { texts: batch });
    batch.forEach((text, index) => {
      known.set(text, documents[index]);
      cache.set(text, documents[index]);
    });
  }
  return texts.map((text) => known.get(text) ?? (text ? [{ type: "plain", text }] : []));
}

function batches(texts) {
  const all = [];
  let room = -1;
  for (const text of texts) {
    if (text.length > room || all.at(-1).length === MAX_TEXTS) {
      all.push([]);
      room = MAX_CHARACTERS;
    }
    all.at(-1).push(text);
    room -= text.length;
  }
  return all;
}

// `pageLink(slug, label)` and `citation(number)` give the elements for `[[slug]]` and `[^1]`,
// which otherwise stay as typed. With `reflow`, a single line break is a space.
export function drawMarkdown(tokens, options = {}) {
  const open = [h("div", { class: "markdown" })];
  for (const token of tokens) {
    const parent = open.at(-1);
    if (token.type === "close") open.pop();
    else if (token.type !== "open") parent.append(leaf(token, options) ?? token.text ?? "");
    else if (open.length > MAX_DEPTH) open.push(parent);
    else open.push(parent.appendChild(container(token)));
  }
  return open[0];
}

function container({ tag, attrs = {} }) {
  if (tag === "a") return link(attrs.href, attrs.title);
  // The view has the one h1.
  if (/^h[1-6]$/.test(tag)) return h(`h${Math.max(Number(tag[1]), 2)}`, { class: tag });
  const alignment = attrs.style?.match(/center|right/)?.[0];
  return h(TAGS.test(tag) ? tag : "span", { class: alignment, start: attrs.start });
}

function link(href, title, ...children) {
  if (href?.startsWith("#/")) return h("a", { href, title }, children);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return h("span", {}, children);
  return h("a", { href, title, target: "_blank", rel: "noreferrer" }, children);
}

function leaf({ type, text, attrs }, { pageLink, citation, reflow }) {
  switch (type) {
    case "softbreak":
      return reflow ? " " : h("br");
    case "hardbreak":
      return h("br");
    case "hr":
      return h("hr");
    case "code_inline":
      return h("code", {}, text);
    case "fence":
    case "code_block":
      return h("pre", {}, h("code", {}, text));
    case "plain":
      return h("p", { class: "unformatted" }, text);
    // Loading a picture would tell its host who reads the text.
    case "image":
      return link(attrs.src, attrs.title, text || attrs.src);
    case "page_link":
      return pageLink?.(attrs.target, attrs.label);
    case "citation":
      return citation?.(Number(attrs.target));
  }
}

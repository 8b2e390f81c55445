// Fetches stored files, and previews those and the ones that a person has chosen.

import { apiPath, call } from "./api.js";
import { fill, h } from "./dom.js";

const PICTURES = /\.(png|jpe?g|gif|webp|avif|bmp)$/i;
const TEXTS = /\.(txt|md|csv|log|json)$/i;
const PDF = /\.pdf$/i;
const TEXT_BYTES = 4000;

export async function fileUrl(table, id, name, params = {}) {
  const { token } = await call("POST", "api/files/token");
  return `${apiPath("files", table.name, id, name)}?${new URLSearchParams({ token, ...params })}`;
}

function canPreview(name) {
  return [PICTURES, TEXTS, PDF].some((kind) => kind.test(name));
}

export function previewChosen(file) {
  return preview(file.name, async () => file);
}

export function previewStored(table, id, name) {
  return preview(name, async () => {
    const headers = TEXTS.test(name) ? { Range: `bytes=0-${TEXT_BYTES}` } : {};
    const response = await fetch(await fileUrl(table, id, name), { headers });
    if (!response.ok) throw new Error("You cannot open this file.");
    return response.blob();
  });
}

function preview(name, load) {
  if (!canPreview(name)) return null;
  const element = h("div", { class: "preview" });
  load()
    .then((blob) => draw(name, blob))
    .catch((error) => h("p", { class: "muted" }, error.message))
    .then((content) => fill(element, content));
  return element;
}

async function draw(name, blob) {
  const title = `Preview of ${name}`;
  if (TEXTS.test(name)) {
    const text = await blob.slice(0, TEXT_BYTES).text();
    return h("pre", { tabindex: 0 }, text, blob.size > TEXT_BYTES && "…");
  }
  const isPdf = PDF.test(name);
  if (isPdf && !navigator.pdfViewerEnabled) return null;
  // The type is ours, so that a file can never open as a page of this origin.
  const type = isPdf ? "application/pdf" : "image/png";
  const src = URL.createObjectURL(new Blob([blob], { type }));
  if (isPdf) return h("iframe", { src: `${src}#navpanes=0&view=FitH`, title });
  const onerror = ({ target }) => target.remove();
  return h("img", { src, alt: title, onerror, onload: () => URL.revokeObjectURL(src) });
}

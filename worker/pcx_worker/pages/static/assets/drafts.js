// Keeps what a person has typed until it is saved, for this account in this browser.
//
// A draft outlives a link, a reload and an ended session. Signing out removes it.

import { DRAFTS_KEY, tokenClaims } from "./api.js";

const KEPT_MS = 30 * 24 * 3600 * 1000;

export function draftOf(name) {
  const key = `${DRAFTS_KEY}${tokenClaims().id}:${name}`;
  return {
    get: () => JSON.parse(localStorage.getItem(key))?.value,
    // False if the browser has no room for it.
    set(value) {
      try {
        localStorage.setItem(key, JSON.stringify({ at: Date.now(), value }));
        return true;
      } catch {
        return false;
      }
    },
    clear: () => localStorage.removeItem(key),
  };
}

// Ties a text box to a draft. Call the result with the text that was saved: the box is emptied,
// but for anything typed since.
export function keepDraft(box, name) {
  const draft = draftOf(name);
  const keep = (text) => (text ? draft.set(text) : draft.clear());
  box.value = draft.get() ?? "";
  box.addEventListener("input", () => keep(box.value));
  return (saved) => {
    const rest = (text) => (text.startsWith(saved) ? text.slice(saved.length).trimStart() : text);
    box.value = rest(box.value);
    keep(rest(draft.get() ?? ""));
  };
}

for (const [key, text] of Object.entries(localStorage)) {
  if (key.startsWith(DRAFTS_KEY) && JSON.parse(text).at < Date.now() - KEPT_MS) {
    localStorage.removeItem(key);
  }
}

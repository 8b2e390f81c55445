// Keeps what a person has typed until it is saved, for this account in this browser.
//
// A draft outlives a link, a reload and an ended session. Signing out removes it, and so does
// the end of the account.

import { call, DRAFTS_KEY } from "./api.js";
import { catalog } from "./catalog.js";

const KEPT_MS = 30 * 24 * 3600 * 1000;
const OWNERS_IN_A_REQUEST = 20;

export function draftOf(name) {
  const key = `${DRAFTS_KEY}${catalog.account.id}:${name}`;
  return {
    get: () => JSON.parse(localStorage.getItem(key))?.value,
    // False if the browser has no room for it.
    set(value) {
      try {
        localStorage.setItem(
          key,
          JSON.stringify({ at: Date.now(), owner: catalog.draftOwner, value }),
        );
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

// Removes the drafts that are too old, and those of accounts that are disabled or deleted.
export async function removeStaleDrafts() {
  const drafts = Object.entries(localStorage)
    .filter(([key]) => key.startsWith(DRAFTS_KEY))
    .map(([key, text]) => ({ key, ...JSON.parse(text) }));
  const others = drafts.map(({ owner }) => owner).filter((owner) => owner !== catalog.draftOwner);
  const owners = [...new Set(others)].slice(0, OWNERS_IN_A_REQUEST);
  const ask = () => call("POST", "api/context/drafts", { owners }).catch(() => ({}));
  const { departed = [] } = owners.length ? await ask() : {};
  for (const { key, at, owner } of drafts) {
    if (at < Date.now() - KEPT_MS || departed.includes(owner)) localStorage.removeItem(key);
  }
}

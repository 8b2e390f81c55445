// Grants as a list, and one grant with what it changed. Accounts and superusers share these.

import { apiPath, send } from "../api.js";
import { catalog, humanize } from "../catalog.js";
import { askInDialog, labelled } from "../dialog.js";
import { emptyState, fill, h, pageHeader, toast } from "../dom.js";
import { changeFeed, loadGrants } from "../history/feed.js";
import { previewUndo } from "../history/undo.js";
import { showDate } from "../values.js";

// `addressOf(id)` leads to a grant's view.
export function grantList(grants, { addressOf, withAccounts, onRevoked }) {
  const item = (grant) =>
    h(
      "li",
      { class: "grant" },
      h(
        "div",
        {},
        h("a", { class: "name", href: addressOf(grant.id) }, grant.label),
        withAccounts && h("span", { class: "muted" }, ` · ${grant.email || "a deleted account"}`),
        h("p", {}, accessOf(grant)),
        h("p", { class: "help" }, usageOf(grant)),
      ),
      revokeButton(grant, onRevoked),
    );
  const list = (some) => h("ul", { class: "card grants" }, some.toReversed().map(item));
  const live = grants.filter((grant) => !grant.ended);
  const ended = grants.filter((grant) => grant.ended);
  return h(
    "div",
    { class: "stack" },
    live.length
      ? list(live)
      : emptyState("No assistant is connected", "Each one will appear here."),
    ended.length > 0 &&
      h(
        "details",
        { class: "ended" },
        h("summary", {}, `Revoked or expired (${ended.length})`),
        list(ended),
      ),
  );
}

export async function grantView(source, id, parent) {
  const grant = (await loadGrants()).find((each) => each.id === id);
  if (!grant) {
    const missing = emptyState("There is no such assistant", "It may belong to another account.");
    return [pageHeader({ title: "Not found", parent }), missing];
  }
  const header = h("div");
  function drawHeader() {
    const owner = grant.account !== catalog.account.id && `For ${grant.email}. `;
    const description = [owner, `${accessOf(grant)}. `, usageOf(grant)];
    const actions = revokeButton(grant, () => {
      grant.ended = true;
      drawHeader();
    });
    fill(header, pageHeader({ title: grant.label, parent, description, actions }));
  }
  drawHeader();
  const feed = changeFeed(source, { grant: id });
  const undoSince = (since) => previewUndo(source, { grant: id, since }, feed.refresh);
  return [
    header,
    h(
      "div",
      { class: "stack reading" },
      sinceForm(undoSince),
      h("h2", {}, "What it changed"),
      feed,
    ),
  ];
}

function sinceForm(submit) {
  const today = new Date(Date.now() - new Date().getTimezoneOffset() * 60000).toISOString();
  const time = h("input", {
    type: "datetime-local",
    required: true,
    value: `${today.slice(0, 10)}T00:00`,
  });
  function onsubmit(event) {
    event.preventDefault();
    submit(new Date(time.value).toISOString());
  }
  const button = h("button", {}, "Preview");
  return h(
    "form",
    { class: "card padded inline-form", onsubmit },
    labelled("Undo everything since", time),
    button,
  );
}

function accessOf({ scopes }) {
  if (scopes.includes("write")) return "May change everything";
  const tables = scopes
    .filter((scope) => scope.startsWith("write:"))
    .map((scope) => humanize(scope.slice(6)));
  return tables.length ? `May change ${tables.join(", ")}` : "Read only";
}

function usageOf({ lastUsed, created, expires, client, ended }) {
  return [
    lastUsed ? ["Last used ", showDate(lastUsed)] : "Never used",
    [client ? " · Connected " : " · Token made ", showDate(created)],
    !client && !ended && [" · Expires ", showDate(expires)],
  ];
}

function revokeButton({ id, label, ended }, onRevoked) {
  if (ended) return h("span", { class: "badge plain" }, "Ended");
  const ask = () =>
    askInDialog({
      title: `Revoke ${label}?`,
      content: h(
        "p",
        {},
        "It loses its access at once. What it changed stays, and can still be undone.",
      ),
      action: "Revoke",
      danger: true,
      async submit() {
        await send("DELETE", apiPath("context", "grants", id));
        toast("Revoked");
        onRevoked();
      },
    });
  return h(
    "button",
    { "aria-label": `Revoke ${label}`, "data-key": `revoke ${id}`, onclick: ask },
    "Revoke",
  );
}

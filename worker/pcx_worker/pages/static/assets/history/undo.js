// Previews an undo in a dialog, and then does it.

import { call } from "../api.js";
import { closeButton, openDialog } from "../dialog.js";
import { fill, h, notice, toast } from "../dom.js";
import { loadNames, Words } from "./words.js";

const UNDO = "api/context/undo";
const MAX_CHANGES = 1000;

// `wanted` is `{changes}` or `{grant, since}`, as the route takes them.
export function previewUndo(source, wanted, onDone) {
  const content = h("div", { class: "stack" });
  const dialog = openDialog(wanted.grant ? "Undo these changes?" : "Undo this change?", content);
  function show(body, ...buttons) {
    const actions = h("div", { class: "actions" }, buttons);
    fill(content, h("div", { class: "stack", role: "status" }, body), actions);
    actions.firstChild.focus({ preventScroll: true });
  }
  const fail = (error) => show(notice("error", error.message), closeButton("Close"));

  async function preview(warning) {
    show(h("p", { class: "muted" }, "Working out what would change…"), closeButton("Cancel"));
    const plan = await planUndo(wanted, () => dialog.open);
    const items = [...plan.steps, ...plan.conflicts];
    const words = new Words(source, await loadNames(source, items), items);
    const body = [warning && notice("warning", warning), drawPlan(plan, words)];
    if (!plan.writes) return show(body, closeButton("Close"));
    const title = plan.conflicts.length ? "Undo the rest" : "Undo";
    const onclick = () => undo(plan).catch(fail);
    show(body, closeButton("Cancel"), h("button", { class: "primary", onclick }, title));
  }
  async function undo({ undone }) {
    show(h("p", { class: "muted" }, "Undoing…"), closeButton("Close"));
    try {
      // By id, so that nothing written since the preview is undone unseen.
      await call("POST", UNDO, undone.length > MAX_CHANGES ? wanted : { changes: undone });
    } catch (error) {
      if (!error.body?.conflicts) throw error;
      return preview("Nothing was undone: something changed meanwhile. This is how it stands now.");
    }
    dialog.close();
    toast("Undone");
    onDone();
  }
  preview().catch(fail);
}

// A dry run of as much as can be undone, with the conflicts of what cannot. A dry run names one
// conflict a record, so leaving that change out can bring an earlier one's to light.
async function planUndo(wanted, isAwaited) {
  const conflicts = [];
  while (wanted.changes?.length !== 0 && isAwaited()) {
    try {
      return { ...(await call("POST", UNDO, { ...wanted, dryRun: true })), conflicts };
    } catch (error) {
      const found = error.body?.conflicts;
      if (!found) throw error;
      conflicts.push(...found);
      const ids = wanted.changes ?? (await changesSince(wanted));
      wanted = { changes: ids.filter((id) => !found.some(({ change }) => change === id)) };
    }
  }
  return { steps: [], writes: 0, conflicts };
}

// As the server chooses them: one that was undone counts only together with its undo.
async function changesSince({ grant, since }) {
  const entries = [];
  for (let page = { cursor: "", hasMore: true }; page.hasMore;) {
    const search = new URLSearchParams({ grant, since, limit: 1000, after: page.cursor });
    page = await call("GET", `api/context/changes?${search}`);
    entries.push(...page.items);
  }
  const all = new Set(entries.map(({ change }) => change));
  const open = entries.filter(({ undoneBy }) => !undoneBy || all.has(undoneBy));
  return [...new Set(open.map(({ change }) => change))];
}

function drawPlan({ steps, writes, conflicts }, words) {
  const list = (lines) => h("ul", { class: "deeds" }, lines);
  const blocked = conflicts.map((conflict) => h("li", {}, words.conflict(conflict)));
  const distinct = [...new Map(blocked.map((line) => [line.textContent, line])).values()];
  if (!writes && !conflicts.length) return h("p", {}, "There is nothing to undo.");
  return [
    conflicts.length > 0 &&
      notice("warning", h("strong", {}, "This cannot be undone:"), list(distinct)),
    writes > 0 && [
      h("strong", {}, conflicts.length ? "The rest can be:" : "What will happen:"),
      list(steps.map((step) => h("li", {}, words.step(step)))),
      writes > steps.length && h("p", { class: "muted" }, `And ${writes - steps.length} more.`),
    ],
  ];
}

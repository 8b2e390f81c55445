// The maintenance lock, for a superuser.

import { call } from "../api.js";
import { askInDialog } from "../dialog.js";
import { h, pageHeader } from "../dom.js";
import { liveRegion } from "../live.js";

const PATH = "api/context/maintenance";
const STATES = {
  writable: ["good", "Open", "People and assistants can read and write."],
  draining: ["warm", "Locking", "Writes that had begun are finishing."],
  read_only: ["warm", "Locked", "Reading goes on. Writes wait for a while, and are then refused."],
};

export function lockView() {
  function draw({ state, generation }) {
    const [tone, word, meaning] = STATES[state];
    const readOnly = state === "writable";
    const action = readOnly ? "Lock" : "Unlock";
    const consequence = readOnly
      ? "Nobody can write until it is unlocked, even after a restart."
      : "Writes go on at once. Make sure that nobody still needs the lock.";
    const submit = () =>
      call("PUT", PATH, { readOnly, expectedGeneration: generation }).finally(region.refresh);
    const onclick = () =>
      askInDialog({
        title: `${action} the app?`,
        content: h("p", {}, consequence),
        action,
        submit,
      });
    return h(
      "section",
      { class: "card member reading" },
      h("p", { role: "status" }, h("span", { class: `badge ${tone}` }, word), ` ${meaning}`),
      h("button", { "data-key": "lock", onclick }, action),
    );
  }
  async function load() {
    const { state, generation } = await call("GET", PATH);
    return { state, generation };
  }
  const region = liveRegion(load, draw);
  return [pageHeader({ title: "Maintenance lock" }), region];
}

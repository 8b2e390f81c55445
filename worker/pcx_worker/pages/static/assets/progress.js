// Says what is happening to a save that takes long.

import { call } from "./api.js";
import { fill } from "./dom.js";

const SLOW_MS = 1500;

// Runs `save`, unless the button is at work already. `status` is an element with role="status".
export async function whileSaving(button, status, save) {
  if (button.ariaDisabled === "true") return undefined;
  button.ariaDisabled = "true";
  fill(status, "Saving…");
  let done = false;
  let timer = setTimeout(explain, SLOW_MS);
  async function explain() {
    if (status.textContent === "Saving…") fill(status, "Still saving. Waiting for the server…");
    const info = await call("GET", "api/context/info").catch(() => null);
    if (done) return;
    if (info?.locked) fill(status, "The app is locked for maintenance. Waiting to save…");
    else if (info) fill(status, "Still saving. The server is taking longer than usual…");
    else fill(status, "The server cannot be reached. Still trying…");
    timer = setTimeout(explain, 2 * SLOW_MS);
  }
  try {
    return await save();
  } finally {
    done = true;
    clearTimeout(timer);
    fill(status);
    button.ariaDisabled = "false";
  }
}

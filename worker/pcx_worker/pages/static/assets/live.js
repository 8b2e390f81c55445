// Keeps the open view current.
//
// The record API announces only what its own rules let the account list, and filtered apps often
// lock those. So events make the refresh prompt, and a timer makes it certain.

import { checkSession, subscribe, toJson } from "./api.js";
import { catalog } from "./catalog.js";
import { debounce, fill, h, notice } from "./dom.js";

const POLL_MS = { filtered: 4000, shared: 15000 };

// An element that shows `draw(await load())`. Its `refresh` redraws only when the data changed.
export function liveRegion(load, draw) {
  const problem = h("div");
  const content = h("div", {}, h("p", { class: "loading" }, "Loading…"));
  const region = h("div", { "data-live": true }, problem, content);
  let latest = 0;
  let shown;
  region.refresh = async () => {
    const turn = ++latest;
    region.ariaBusy = "true";
    try {
      const data = await load();
      if (turn !== latest || !region.isConnected) return;
      fill(problem);
      const signature = toJson(data);
      if (signature !== shown) redraw(content, draw(data));
      shown = signature;
    } catch (error) {
      if (turn !== latest) return;
      if (problem.textContent !== error.message) fill(problem, notice("error", error.message));
      if (!shown) fill(content);
    }
    region.ariaBusy = "false";
  };
  region.refresh();
  return region;
}

// Keeps the reader's place: the focused control and the sideways scroll.
function redraw(content, children) {
  const keyOf = (element) => element.dataset.key ?? element.getAttribute("href");
  const focused = content.contains(document.activeElement) && keyOf(document.activeElement);
  const scrolled = content.querySelector(".scroll")?.scrollLeft;
  fill(content, children);
  if (scrolled) content.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (!focused) return;
  const controls = [...content.querySelectorAll("a, [data-key]")];
  controls.find((control) => keyOf(control) === focused)?.focus({ preventScroll: true });
}

export function refreshRegions() {
  for (const region of document.querySelectorAll("[data-live]")) {
    if (region.ariaBusy === "true") refreshSoon();
    else region.refresh();
  }
}

let waiting = false;
const refreshAfterPause = debounce(() => {
  waiting = false;
  refreshRegions();
}, 400);

// A stream of events refreshes at a steady pace, rather than never.
function refreshSoon() {
  if (!waiting) refreshAfterPause();
  waiting = true;
}

// A hidden tab lets go of the server, so that an on-demand app can stop.
export function keepLive(onStatus) {
  const topics = [...catalog.tables.keys()].map((name) => `${name}/*`);
  let stream, timer;
  function connect() {
    stream = subscribe(topics, {
      onEvent: refreshSoon,
      onReady: () => {
        onStatus(true);
        refreshSoon();
      },
      onError: () => {
        onStatus(false);
        checkSession();
      },
    });
  }
  function poll() {
    if (stream.readyState === EventSource.CLOSED) connect();
    // A form or a result makes no request by which a disabled account would be noticed.
    checkSession();
    refreshSoon();
  }
  function follow() {
    stream?.close();
    clearInterval(timer);
    if (document.hidden) return;
    connect();
    checkSession();
    timer = setInterval(poll, catalog.filtered ? POLL_MS.filtered : POLL_MS.shared);
  }
  document.addEventListener("visibilitychange", follow);
  follow();
}

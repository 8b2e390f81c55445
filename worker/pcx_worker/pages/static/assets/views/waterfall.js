// A stored trace as a waterfall, beside the client's view of the same request if there is one.

import { select } from "../api.js";
import { catalog } from "../catalog.js";
import { h, notice } from "../dom.js";
import { parseDate } from "../values.js";

const TICKS = 4;
const TONES = new Map(
  Object.entries({ sql: "teal", search: "teal", snapshot: "warm", hook: "violet", commit: "good" }),
);

// Null unless the record is a trace in observecontext's layout.
export async function loadWaterfall(table, row) {
  const isTrace =
    table.name === "traces" &&
    table.has("request_id", "service", "method", "route", "started_at", "duration_ms", "status") &&
    catalog.tables.get("spans")?.has("trace", "name", "offset_ms", "duration_ms");
  if (!isTrace) return null;
  const traces = await select(
    `SELECT id, service, method, route, started_at, duration_ms, status FROM traces
     WHERE request_id = ? ORDER BY id = ? DESC LIMIT 4`,
    [row.request_id, row.id],
  );
  for (const trace of traces) {
    trace.spans = await select(
      `SELECT name, offset_ms, duration_ms FROM spans WHERE trace = ?
       ORDER BY offset_ms, duration_ms DESC`,
      [trace.id],
    );
  }
  return traces.length ? traces.sort((a, b) => b.duration_ms - a.duration_ms) : null;
}

export function drawWaterfall(traces) {
  const [outer] = traces;
  const total = outer.duration_ms || 1;
  const tick = (_, index) => h("span", {}, milliseconds((total * index) / TICKS));
  const rows = traces.flatMap((trace) => {
    // Two machines' clocks differ, so the shorter view is kept inside the longer one.
    const lag = parseDate(trace.started_at) - parseDate(outer.started_at) || 0;
    const start = Math.max(0, Math.min(lag, total - trace.duration_ms));
    const title = `${trace.service} · ${trace.method} ${trace.status}`;
    return [
      step({ name: title, start, duration: trace.duration_ms, depth: 0, total }),
      trace.spans.map((span, index) =>
        step({
          name: span.name,
          start: start + span.offset_ms,
          duration: span.duration_ms,
          depth: 1 + trace.spans.slice(0, index).filter((other) => encloses(other, span)).length,
          total,
        }),
      ),
    ];
  });
  return h(
    "section",
    { class: "card padded waterfall", "aria-label": "Waterfall" },
    traces.some((trace) => trace.spans.truncated) && notice("warning", "Some steps are not shown."),
    h("div", { class: "ruler", "aria-hidden": "true" }, Array.from({ length: TICKS + 1 }, tick)),
    h("ol", {}, rows),
  );
}

function encloses(outer, inner) {
  const end = (span) => span.offset_ms + span.duration_ms;
  return inner.offset_ms < end(outer) && end(inner) <= end(outer) + 0.002;
}

function step({ name, start, duration, depth, total }) {
  const tone = depth ? (TONES.get(name.split(".")[0]) ?? "plain") : "blue";
  const row = h(
    "li",
    { class: depth ? "" : "request", title: `${name}: starts at ${milliseconds(start)}` },
    h("span", { class: "step" }, name),
    h("span", { class: "track" }, h("span", { class: `bar ${tone}` })),
    h("span", { class: "duration" }, milliseconds(duration)),
  );
  // The policy forbids style attributes, but not these.
  row.style.setProperty("--start", `${(100 * start) / total}%`);
  row.style.setProperty("--length", `${(100 * duration) / total}%`);
  row.style.setProperty("--depth", Math.min(depth, 6));
  return row;
}

function milliseconds(value) {
  return `${Number(value.toFixed(value < 10 ? 2 : 1))} ms`;
}

// The SQL console: one read-only statement, with the schema at hand.

import { query, send } from "../api.js";
import { catalog, mainTablesFirst } from "../catalog.js";
import { download, emptyState, fill, h, icon, notice, pageHeader } from "../dom.js";
import { scrollFrame } from "../lists/controls.js";
import { addModule, href, remember } from "../routes.js";

const TRUNCATED = "The answer is incomplete. Narrow the query, or page with ORDER BY and LIMIT.";

addModule({
  view: ({ segments, params }) => segments.join("/") === "-/sql" && consoleView(params),
  links: () => [{ segments: ["-", "sql"], title: "SQL console", icon: "console", group: "Data" }],
});

function consoleView(params) {
  const editor = h("textarea", {
    class: "code",
    rows: 6,
    "aria-label": "SQL",
    placeholder: `SELECT * FROM ${mainTablesFirst()[0].name} LIMIT 20`,
    autofocus: true,
    spellcheck: "false",
    autocapitalize: "none",
    onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run(),
  });
  editor.value = params.q ?? "";
  const output = h("div", { class: "output" });
  let latest = 0;

  async function run() {
    const sql = editor.value.trim() || editor.placeholder;
    if (editor.isConnected) remember(href(["-", "sql"], { q: sql }));
    const turn = ++latest;
    const started = performance.now();
    output.ariaBusy = "true";
    const shown = await query(sql).then(
      (result) => drawResult(sql, result, performance.now() - started),
      (error) => notice("error", error.message),
    );
    if (turn !== latest) return;
    fill(output, shown);
    output.ariaBusy = "false";
  }
  function insert(text) {
    editor.setRangeText(text, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
  }

  if (params.q) run();
  const { maxRows, timeoutMs } = catalog.limits;
  return [
    pageHeader({
      title: "SQL console",
      description: `One read-only SQLite statement, up to ${maxRows} rows and ${timeoutMs / 1000} s.`,
    }),
    h(
      "div",
      { class: "columns console" },
      h(
        "div",
        { class: "stack" },
        editor,
        h(
          "div",
          { class: "actions" },
          h("button", { class: "primary", onclick: run }, "Run"),
          h("kbd", {}, navigator.platform.startsWith("Mac") ? "⌘ Enter" : "Ctrl Enter"),
        ),
        output,
      ),
      schemaPanel(insert),
    ),
  ];
}

function schemaPanel(insert) {
  const entry = (name, detail, title) =>
    h(
      "button",
      { title, onclick: () => insert(name) },
      h("code", {}, name),
      h("span", { class: "muted" }, detail),
    );
  const tables = [...catalog.tables.values()].map((table) =>
    h(
      "details",
      {},
      h("summary", {}, h("code", {}, table.name)),
      table.columns.map((column) =>
        entry(
          column.name,
          column.relation ? `→ ${column.relation}` : column.field,
          [column.description, column.values?.join(", ")].filter(Boolean).join("\n"),
        ),
      ),
    ),
  );
  return h("section", { class: "card padded schema" }, h("h2", {}, "Schema"), tables);
}

function drawResult(sql, { columns, rows, truncated, notice: advice }, elapsed) {
  const problem = h("div");
  async function saveCsv() {
    try {
      const response = await send("POST", "api/context/query", { sql, format: "csv" });
      const partial = response.headers.get("X-Context-Truncated") === "true";
      // Without the byte-order mark, Excel reads the file in the system's old code page.
      const csv = new Blob(["\ufeff", await response.blob()], { type: "text/csv" });
      const url = URL.createObjectURL(csv);
      download(url, partial ? "query-truncated.csv" : "query.csv");
      setTimeout(() => URL.revokeObjectURL(url), 60000);
    } catch (error) {
      fill(problem, notice("error", error.message));
    }
  }
  const isNumber = (value) => ["number", "bigint"].includes(typeof value);
  const alignment = columns.map((_, index) => rows.some((row) => isNumber(row[index])) && "number");
  const cell = (value, index) =>
    h(
      "td",
      { class: alignment[index] },
      value === null ? h("span", { class: "faint" }, "NULL") : String(value),
    );
  const head = columns.map((name, index) =>
    h("th", { scope: "col", class: alignment[index] }, name),
  );
  const table = h(
    "table",
    { class: "result" },
    h("thead", {}, h("tr", {}, head)),
    h(
      "tbody",
      {},
      rows.map((row) => h("tr", {}, row.map(cell))),
    ),
  );
  const count = `${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
  return [
    problem,
    truncated && notice("warning", h("strong", {}, "Truncated. "), advice ?? TRUNCATED),
    h(
      "div",
      { class: "pager" },
      h("span", { class: "muted", role: "status" }, `${count} in ${Math.round(elapsed)} ms`),
      h("button", { onclick: saveCsv }, icon("download"), "Download CSV"),
    ),
    rows.length
      ? scrollFrame("Result", "card", table)
      : emptyState("No rows", "The statement ran and matched nothing."),
  ];
}

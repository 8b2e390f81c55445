// One record: its text, its fields, its actions, and the records that point at it.

import { actionButton, actionColumnsSql, actionsOn, runAction } from "../actions.js";
import { apiPath, quoted, send } from "../api.js";
import {
  columnSql,
  declaredSql,
  isFilled,
  isManaged,
  LABEL,
  loadLabels,
  loadRecord,
  targetOf,
  valuesOf,
} from "../catalog.js";
import { askInDialog } from "../dialog.js";
import { emptyState, h, notice, pageHeader, toast } from "../dom.js";
import { previewStored } from "../files.js";
import { listOf } from "../lists/view.js";
import { liveRegion } from "../live.js";
import { drawMarkdown, parseMarkdown } from "../markdown.js";
import { addRights, rightsColumnsSql, rightsOf } from "../rights.js";
import { href, modulesFor } from "../routes.js";
import { showValue } from "../values.js";
import { drawRelated, loadRelated } from "./related.js";
import { threadView } from "./thread.js";
import { drawWaterfall, loadWaterfall } from "./waterfall.js";

const LONGEST_TITLE = 120;
const MOST_PREVIEWS = 3;

export function recordView(table, id) {
  const threads = table.display.threads ?? [];
  const added = modulesFor({ superusers: false }).map((m) => m.recordSection?.(table, id));
  const isChat = threads.some((thread) => thread.chat);
  const rest = h(
    "div",
    { class: "stack rest" },
    threads.map((thread) => threadView(table, id, thread)),
    !isChat && added,
  );
  // Made once, so that a refresh does not fetch a file again.
  const previews = new Map();
  let isFirst = true;
  const region = liveRegion(
    () => load(table, id),
    (data) => {
      rest.hidden = !data.row;
      if (!data.row) return h("div", { class: "top" }, missingRecord(table));
      const opening = isFirst ? actionsOn(table, data.row).filter((action) => action.onOpen) : [];
      for (const action of opening) runAction(table, data.row, action);
      isFirst = false;
      return draw(table, data, { isChat, previews, added: isChat && added });
    },
  );
  return h("div", { class: isChat ? "record chat" : "record" }, region, rest);
}

export function missingRecord(table) {
  return [
    pageHeader({ title: "Not found", parent: listOf(table) }),
    emptyState("There is no such record", "It was deleted, or your account may not see it."),
  ];
}

const isProse = (column) => ["long", "markdown"].includes(column.text);

async function load(table, id) {
  const notices = table.display.notices ?? [];
  const row = await loadRecord(table, id, [
    ...table.computed.map((column) => `${columnSql(column)} AS ${quoted(column.name)}`),
    ...notices.map((sql, index) => `${declaredSql(sql)} AS "notice ${index}"`),
    ...rightsColumnsSql(table),
    ...actionColumnsSql(table),
  ]);
  if (!row) return {};
  const prose = table.columns.filter((column) => isProse(column) && row[column.name]);
  const [related, labels, texts, files, waterfall] = await Promise.all([
    loadRelated(table, id),
    loadLabels(table.columns, [row]),
    parseMarkdown(prose.map((column) => (column.text === "markdown" ? row[column.name] : ""))),
    loadFiles(table, row),
    loadWaterfall(table, row),
    addRights(table, [row]),
  ]);
  const warnings = notices.map((_, index) => row[`notice ${index}`]).filter(Boolean);
  return { row, related, labels, prose, texts, files, waterfall, warnings };
}

// The record's own files, and those that it points at, as a claim does at its receipt.
async function loadFiles(table, row) {
  const filesOf = (holder, { id, ...values }) =>
    holder.columns
      .filter((column) => column.field === "file")
      .flatMap((column) => valuesOf(column, values[column.name]))
      .map((name) => ({ holder, id, name }));
  const files = filesOf(table, row);
  for (const column of table.columns) {
    const target = !column.multiple && row[column.name] && targetOf(column);
    const pointed = target?.file?.required && (await loadRecord(target, row[column.name]));
    if (pointed) files.push(...filesOf(target, pointed));
  }
  return files.slice(0, MOST_PREVIEWS);
}

function draw(table, data, { isChat, previews, added }) {
  const { row, labels, prose, texts } = data;
  const title = (!table.nameParts && row[table.label?.name]) || row[LABEL];
  const isWhole = title.length <= LONGEST_TITLE && !title.includes("\n");
  const inTitle = (column) => column === table.label && isWhole && title.includes(row[column.name]);
  const own =
    table.named(table.display.details)?.filter((column) => isFilled(row[column.name])) ??
    [...table.columns, ...table.computed].filter(
      (c) => !isManaged(c) && !isProse(c) && !inTitle(c),
    );
  const entry = (column) => [
    h("dt", { title: column.description }, column.title),
    h("dd", {}, showValue({ table, column, row, labels })),
  ];
  const fields = (columns, more = "") =>
    columns.length > 0 &&
    h("section", { class: `card padded ${more}` }, h("dl", {}, columns.map(entry)));
  const text = (column, index) =>
    h(
      "section",
      { class: "prose", "aria-label": column.title },
      prose.length > 1 && h("h2", {}, column.title),
      column.text === "markdown"
        ? drawMarkdown(texts[index])
        : h("p", { class: "long" }, row[column.name]),
    );
  function preview({ holder, id, name }) {
    if (!previews.has(name)) previews.set(name, previewStored(holder, id, name));
    return previews.get(name);
  }
  // Where there is something to read, the fields move aside.
  const isRead = Boolean(table.display.threads) || table.columns.some(isProse);
  const related = drawRelated(data.related, row.id);
  const bookkeeping = table.columns.filter(
    (column) => isManaged(column) && !own.includes(column) && isFilled(row[column.name]),
  );
  return [
    h(
      "div",
      { class: "top" },
      pageHeader({
        title: title.length > LONGEST_TITLE ? `${title.slice(0, LONGEST_TITLE)}…` : title,
        parent: listOf(table),
        actions: buttons(table, row),
      }),
      data.warnings.map((warning) => notice("warning", String(warning))),
      data.waterfall && drawWaterfall(data.waterfall),
    ),
    h(
      "div",
      { class: "stack body" },
      prose.map(text),
      !isRead && fields(own),
      data.files.map(preview),
      !isChat && related,
    ),
    h(
      "div",
      { class: "stack side" },
      isRead && fields(own),
      isChat ? [related, added] : fields(bookkeeping, "small"),
    ),
  ];
}

function buttons(table, row) {
  const rights = rightsOf(row);
  const actions = actionsOn(table, row).filter((action) => !action.onOpen);
  const remove = { "data-key": "delete", onclick: () => confirmDelete(table, row) };
  const edit = {
    class: actions.some(({ style }) => style === "primary") ? "button" : "button primary",
    href: href([table.name, row.id, "edit"]),
  };
  return [
    actions.map((action) =>
      actionButton(table, row, action, action.style === "primary" && "primary"),
    ),
    rights.delete && h("button", remove, "Delete"),
    rights.update && h("a", edit, "Edit"),
  ];
}

function confirmDelete(table, row) {
  askInDialog({
    title: `Delete this ${table.singular}?`,
    content: [
      h("p", { class: "muted subject" }, row[LABEL]),
      h("p", {}, "The app's history keeps a copy. Ask an administrator if you need it back."),
    ],
    action: "Delete",
    danger: true,
    async submit() {
      await send("DELETE", apiPath("collections", table.name, "records", row.id));
      location = listOf(table).href;
      toast("Deleted");
    },
  });
}

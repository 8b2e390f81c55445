// The records that point at a record, read in order as a conversation.

import { actionButton, actionColumnsSql, actionsOn, updateOf } from "../actions.js";
import { quoted, select } from "../api.js";
import {
  catalog,
  columnSql,
  currencyColumnsSql,
  isTelling,
  LABEL,
  loadLabels,
  loadRecord,
  lookupSql,
  oneOfSql,
  targetOf,
  truthSql,
} from "../catalog.js";
import { fill, h, icon } from "../dom.js";
import { liveRegion } from "../live.js";
import { drawMarkdown, parseMarkdown } from "../markdown.js";
import { addRights, rightsColumnsSql, rightsOf } from "../rights.js";
import { showDate, showValue } from "../values.js";
import { Composer } from "./composer.js";
import { referrerNamed } from "./related.js";

const SHOWN_AT_FIRST = 100;
const ROWS_IN_A_QUERY = 200;
const TONES = ["blue", "teal", "violet", "warm", "good"];
const [QUOTE, TOTAL] = ["its quote", "its total"];

export function threadView(owner, id, declared) {
  const table = catalog.tables.get(declared.table);
  const thread = {
    text: "body",
    author: "created_by",
    time: "created",
    ...declared,
    table,
    owner,
    id,
  };
  thread.parts = (declared.parts ?? []).map(referrerNamed);
  let wanted = SHOWN_AT_FIRST;
  let followsTheEnd = Boolean(thread.chat);

  const composer = new Composer(thread, () => {
    followsTheEnd = Boolean(thread.chat);
    region.refresh();
  });
  async function showEarlier() {
    wanted += ROWS_IN_A_QUERY;
    const fromEnd = document.documentElement.scrollHeight - scrollY;
    await region.refresh();
    if (thread.chat) scrollTo(0, document.documentElement.scrollHeight - fromEnd);
  }
  function draw(data) {
    composer.offer(data.offers);
    section.hidden = !data.total && !data.offers.reply;
    fill(count, String(data.total));
    const page = document.documentElement;
    const isAtTheEnd = page.scrollHeight - scrollY - innerHeight < 80;
    if (followsTheEnd || (thread.chat && isAtTheEnd)) {
      requestAnimationFrame(() => section.isConnected && scrollTo(0, page.scrollHeight));
    }
    followsTheEnd = false;
    const earlier = data.total - data.rows.length;
    const more = { class: "small earlier", "data-key": "earlier", onclick: showEarlier };
    const messages = data.rows.map((row, index) => drawMessage(thread, data, row, index, composer));
    return [
      earlier > 0 && h("button", more, `Show earlier (${earlier.toLocaleString()})`),
      h("ol", { class: "messages" }, messages),
    ];
  }
  const region = liveRegion(() => load(thread, wanted), draw);
  const count = h("span", { class: "badge plain" });
  const title = thread.title ?? table.title;
  const section = h(
    "section",
    { class: thread.chat ? "thread chat" : "thread", "aria-label": title, hidden: true },
    !thread.chat && h("header", {}, h("h2", {}, title), count),
    region,
    composer.element,
  );
  return section;
}

async function load(thread, wanted) {
  const { table, text, author, show = [] } = thread;
  const [offers, rows] = await Promise.all([loadOffers(thread), loadMessages(thread, wanted)]);
  const [texts, labels, parts] = await Promise.all([
    parseMarkdown(rows.map((row) => row[text])),
    loadLabels(table.named([author, ...show]), rows),
    Promise.all(thread.parts.map((part) => loadPart(part, rows))),
  ]);
  return { offers, rows, texts, labels, parts, total: rows[0]?.[TOTAL] ?? 0 };
}

// Whether the account may reply, and which of the reply's further fields it is asked for.
async function loadOffers({ owner, id, table, when, ask = {} }) {
  const conditions = [when, ...Object.values(ask)];
  const values = conditions.map((condition, index) => `${truthSql(condition)} AS "offer ${index}"`);
  const row = await loadRecord(owner, id, values);
  return {
    subject: row?.[LABEL],
    reply: Boolean(row?.["offer 0"]) && table.writes.includes("create"),
    fields: Object.keys(ask).filter((_, index) => row?.[`offer ${index + 1}`]),
  };
}

// The last `wanted` messages, oldest first. An answer that the server cuts short is continued.
async function loadMessages({ table, id, by, time, text, parent }, wanted) {
  const quote = parent && lookupSql(table, `substr(${quoted(text)}, 1, 120)`, quoted(parent));
  const from = `FROM ${table.sql} WHERE ${oneOfSql(table.column(by), [id])}`;
  const values = [
    "*",
    `(SELECT count(*) ${from}) AS ${quoted(TOTAL)}`,
    `${quote ?? "NULL"} AS ${quoted(QUOTE)}`,
    ...table.computed.map((column) => `${columnSql(column)} AS ${quoted(column.name)}`),
    ...currencyColumnsSql(table),
    ...rightsColumnsSql(table),
    ...actionColumnsSql(table),
  ];
  const found = new Map();
  for (let offset = 0; offset < wanted;) {
    const rows = await select(
      `SELECT ${values} ${from} ORDER BY ${quoted(time)} DESC, id DESC
       LIMIT ${Math.min(ROWS_IN_A_QUERY, wanted - offset)} OFFSET ${offset}`,
    );
    await addRights(table, rows);
    for (const row of rows) found.set(row.id, row);
    offset += rows.length;
    if (!rows.length || offset >= rows[0][TOTAL]) break;
  }
  return [...found.values()].reverse();
}

// What hangs on the messages: each file, and a count of the records that have one name.
async function loadPart({ table, column }, messages) {
  const file = table.file ? quoted(table.file.name) : "NULL";
  const rows = [];
  for (let start = 0; start < messages.length; start += ROWS_IN_A_QUERY) {
    const ids = messages.slice(start, start + ROWS_IN_A_QUERY).map((message) => message.id);
    const found = await select(
      `SELECT id, ${quoted(column.name)} AS message, ${file} AS file, count(*) AS count,
         ${table.labelSqlWithout(column)} AS name FROM ${table.sql}
       WHERE ${oneOfSql(column, ids)} AND NOT ${table.inactiveSql} GROUP BY 2, 3, 5`,
    );
    rows.push(...found);
  }
  return rows;
}

function drawPart(table, { id, file, name, count }) {
  if (!file) return h("span", { class: "badge plain" }, `${name} ${count}`);
  return showValue({ table, column: table.file, row: { id, [table.file.name]: file } });
}

function drawMessage(thread, { texts, labels, parts, offers }, row, index, composer) {
  const { table } = thread;
  const author = table.column(thread.author);
  const who =
    (targetOf(author) ? labels[`${author.relation}/${row[author.name]}`] : row[author.name]) ||
    "Someone";
  const isRemoved = Boolean(row[thread.removed]);
  const shown = table.named(thread.show ?? []).filter((column) => isTelling(row[column.name]));
  const fact = (column) =>
    column.field === "bool"
      ? h("span", { class: "badge warm" }, column.title)
      : h("span", {}, `${column.title}: `, showValue({ table, column, row, labels }));
  const hanging = thread.parts.flatMap((part, i) =>
    parts[i].filter(({ message }) => message === row.id).map((each) => drawPart(part.table, each)),
  );
  const reply = { class: "quiet small", "data-key": `reply ${row.id}` };
  const edit = updateOf(row, { title: "Edit", confirm: "Save", ask: [thread.text] });
  const tools = [
    thread.parent &&
      offers.reply &&
      h("button", { ...reply, onclick: () => composer.replyTo(row, who) }, "Reply"),
    [...(rightsOf(row).update ? [edit] : []), ...actionsOn(table, row)].map((action) =>
      actionButton(table, row, action, "quiet small"),
    ),
  ];
  return h(
    "li",
    { class: shown.some((column) => column.field === "bool") ? "message marked" : "message" },
    avatar(who),
    h(
      "div",
      {},
      h(
        "header",
        {},
        h("strong", {}, who),
        showDate(row[thread.time], { column: table.column(thread.time) }),
        !isRemoved && row.revision > 1 && h("span", {}, "edited"),
        shown.map(fact),
      ),
      row[thread.parent] &&
        h("p", { class: "quote" }, icon("reply"), h("span", {}, row[QUOTE] || "…")),
      isRemoved ? h("p", { class: "muted removed" }, "Deleted") : drawMarkdown(texts[index]),
      !isRemoved && hanging.length > 0 && h("div", { class: "many parts" }, hanging),
      !isRemoved && h("div", { class: "tools" }, tools),
    ),
  );
}

function avatar(name) {
  const initials = name.split(/\s+/, 2).map((word) => [...word][0]);
  const tone = TONES[[...name].reduce((sum, each) => sum + each.codePointAt(0), 0) % TONES.length];
  return h(
    "span",
    { class: `avatar ${tone}`, "aria-hidden": "true" },
    initials.join("").toUpperCase(),
  );
}

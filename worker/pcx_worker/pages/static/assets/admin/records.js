// Any collection's records, for a superuser.

import { isManaged, valuesOf } from "../catalog.js";
import { emptyState, h, icon, pageHeader } from "../dom.js";
import { recordHistory } from "../history/feed.js";
import { pageNumber, pager, scrollFrame, searchBox } from "../lists/controls.js";
import { liveRegion } from "../live.js";
import { href, remember } from "../routes.js";
import { showValue } from "../values.js";
import { asRow, loadRelated, schema, superuserSource } from "./collections.js";
import { deleteRecord, editRecord } from "./editing.js";

const PAGE_SIZE = 50;
const BRIEF_COLUMNS = 5;
const ALL = { title: "Records", href: href(["-", "records"]) };

export function recordsView([name, id], params) {
  if (!name) return collectionsView();
  const collection = schema.collections.get(name);
  if (!collection) return undefined;
  return id ? recordView(collection, id) : listView(collection, params);
}

function collectionsView() {
  const item = (collection) =>
    h(
      "li",
      {},
      h("a", { class: "card", href: collection.address() }, icon("table"), collection.title),
    );
  return [
    pageHeader({
      title: ALL.title,
      description: "Rules do not bind a superuser. The app's hooks do.",
    }),
    h("ul", { class: "collections" }, [...schema.collections.values()].map(item)),
  ];
}

function listView(collection, params) {
  const add = () => editRecord(collection, {}, ({ id }) => (location = collection.address(id)));
  const actions =
    collection.type !== "view" &&
    h("button", { class: "primary", onclick: add }, icon("plus"), "New record");
  return [
    pageHeader({ title: collection.title, parent: ALL, actions }),
    recordList(collection, params),
  ];
}

// A search box over a page of records.
export function recordList(collection, params, { columns = briefColumns(collection), sort } = {}) {
  const state = { q: params.q, page: pageNumber(params.page) };
  sort ??= collection.column("created") ? "-created,id" : "id";
  async function load() {
    const filter = collection.search(state.q);
    const page = await collection.list({ filter, sort, page: state.page, perPage: PAGE_SIZE });
    return { ...page, names: await loadRelated(columns, page.items) };
  }
  function change(changes) {
    Object.assign(state, changes);
    remember(collection.address("", { q: state.q, page: state.page > 1 && state.page }));
    region.refresh();
  }
  const region = liveRegion(load, (page) => drawPage(collection, columns, page, change));
  const search = searchBox(state.q, (q) => change({ q, page: 1 }));
  const toolbar = h("div", { class: "toolbar" }, search);
  return [toolbar, region];
}

function briefColumns(collection) {
  const named = collection.column("key") ?? collection.label;
  const isBrief = (c) => c !== named && !isManaged(c) && !["json", "editor"].includes(c.field);
  return collection.columns.filter(isBrief).slice(0, BRIEF_COLUMNS);
}

function drawPage(collection, columns, { items, names, page, totalItems, totalPages }, change) {
  if (!totalItems) return emptyState("No records", "There is nothing here, or nothing matches.");
  const cell = (record) => (column) =>
    h("td", { "data-label": column.title }, showField(collection, column, record, names));
  const name = (record) =>
    h(
      "a",
      { class: "name", href: collection.address(record.id) },
      collection.nameOf(record, names),
    );
  const row = (record) => h("tr", {}, h("td", {}, name(record)), columns.map(cell(record)));
  const first = (collection.column("key") ?? collection.label)?.title ?? "Record";
  const headings = [first, ...columns.map((column) => column.title)];
  const summary = `${totalItems.toLocaleString()} in all`;
  return [
    scrollFrame(
      collection.title,
      "card",
      h(
        "table",
        { class: "records unsorted" },
        h(
          "thead",
          {},
          h(
            "tr",
            {},
            headings.map((title) => h("th", { scope: "col" }, title)),
          ),
        ),
        h("tbody", {}, items.map(row)),
      ),
    ),
    pager(summary, { number: page, pages: totalPages }, (to) => change({ page: to })),
  ];
}

export function showField(collection, column, record, names) {
  const row = asRow(collection, record);
  const target = schema.collections.get(column.relation);
  const ids = target ? valuesOf(column, row[column.name]) : [];
  if (!ids.length) return showValue({ table: collection, column, row, labels: {} });
  const link = (id) => h("a", { href: target.address(id) }, names[`${target.name}/${id}`] ?? id);
  return h("span", { class: "many" }, ids.map(link));
}

// `extend(record)` gives more buttons.
export function recordView(collection, id, { title = collection.title, extend } = {}) {
  const parent = { title, href: collection.address() };
  async function load() {
    const record = await collection.get(id).catch((error) => {
      if (error.status !== 404) throw error;
    });
    return { record, names: record && (await loadRelated(collection.columns, [record])) };
  }
  function draw({ record, names }) {
    if (!record) {
      const missing = emptyState("There is no such record", "Its history may say where it went.");
      return [pageHeader({ title: "Not found", parent }), missing];
    }
    const name = collection.nameOf(record, names);
    const button = (label, onclick) => h("button", { "data-key": label, onclick }, label);
    const toList = () => (location = parent.href);
    const actions = collection.type !== "view" && [
      extend?.(record),
      button("Edit", () => editRecord(collection, record, region.refresh)),
      button("Delete", () => deleteRecord(collection, id, name, toList)),
    ];
    const field = (column) => [
      h("dt", {}, column.title),
      h("dd", {}, showField(collection, column, record, names)),
    ];
    return [
      pageHeader({ title: name.slice(0, 120), parent, actions }),
      h("section", { class: "card padded" }, h("dl", {}, collection.columns.map(field))),
    ];
  }
  const region = liveRegion(load, draw);
  return [
    h("div", { class: "administered" }, region),
    recordHistory(superuserSource, collection, id),
  ];
}

// Roles: the collections that give an account at most one row, with who is in each.

import { isManaged } from "../catalog.js";
import { emptyState, h, icon, pageHeader } from "../dom.js";
import { liveRegion } from "../live.js";
import { loadRelated, quote, schema } from "./collections.js";
import { deleteRecord, editRecord } from "./editing.js";
import { showField } from "./records.js";

const MEMBERS_LISTED = 500;

export function rolesView() {
  const cards = roleCards();
  const none = emptyState("This app has no roles", "Who may do what follows from its records.");
  return [
    pageHeader({ title: "Roles" }),
    cards.length ? h("div", { class: "stack reading" }, cards) : none,
  ];
}

// With an account's id, each card shows only that account.
export function roleCards(account) {
  const roles = [...schema.collections.values()].filter((each) => each.roleColumn);
  return roles.map((role) => roleCard(role, account));
}

function roleCard(role, account) {
  const column = role.roleColumn;
  const details = role.columns.filter((other) => other !== column && !isManaged(other));
  async function load() {
    const filter = account ? `${column.name} = ${quote(account)}` : "";
    const { items, totalItems } = await role.list({ filter, perPage: MEMBERS_LISTED });
    const accounts = await schema.accounts.withIds(items.map((item) => item[column.name]));
    return { items, totalItems, accounts, names: await loadRelated(details, items) };
  }
  function member(record, { accounts, names }) {
    const id = record[column.name];
    const { label, hint, inactive } = schema.accounts.choiceOf(
      accounts.find((each) => each.id === id) ?? { id },
    );
    const button = (title, onclick) =>
      h(
        "button",
        { "aria-label": `${title} ${label}`, "data-key": `${title} ${id}`, onclick },
        title,
      );
    const detail = (each) =>
      h("p", { class: "help" }, `${each.title}: `, showField(role, each, record, names));
    return h(
      "li",
      { class: "member" },
      h(
        "div",
        {},
        h("a", { href: schema.accounts.address(id) }, label),
        h("span", { class: "muted" }, ` ${hint} `),
        inactive && h("span", { class: "badge warm" }, inactive),
        details.map(detail),
      ),
      h(
        "div",
        { class: "actions" },
        details.length > 0 && button("Edit", () => editRecord(role, record, region.refresh)),
        button("Remove", () => deleteRecord(role, record.id, label, region.refresh)),
      ),
    );
  }
  function draw(data) {
    const { items, totalItems } = data;
    const onclick = () => editRecord(role, { [column.name]: account }, region.refresh);
    const add = h(
      "button",
      { "aria-label": `Add to ${role.title}`, "data-key": "add", onclick },
      icon("plus"),
      "Add",
    );
    return h(
      "section",
      { class: "card role" },
      h("header", { class: "member" }, h("h2", {}, role.title), !(account && items.length) && add),
      h(
        "ul",
        {},
        items.map((record) => member(record, data)),
      ),
      !items.length && h("p", { class: "member muted" }, account ? "Not a member." : "Nobody yet."),
      totalItems > items.length &&
        h("a", { class: "member", href: role.address() }, `All ${totalItems}`),
    );
  }
  const region = liveRegion(load, draw);
  return region;
}

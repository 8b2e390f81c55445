// The superusers' admin area: its menu and its addresses.

import { grantView } from "../assistants/grants.js";
import { labelled } from "../dialog.js";
import { h, icon, pageHeader } from "../dom.js";
import { changeFeed } from "../history/feed.js";
import { addModule, href, remember } from "../routes.js";
import { accountsView, grantsOf } from "./accounts.js";
import { loadSchema, schema, superuserSource } from "./collections.js";
import { lockView } from "./lock.js";
import { recordsView } from "./records.js";
import { rolesView } from "./roles.js";

// Each view gets the rest of the address, and its parameters.
const SECTIONS = new Map([
  ["accounts", { title: "Accounts", icon: "person", view: accountsView }],
  ["roles", { title: "Roles", icon: "list", view: rolesView }],
  ["grants", { title: "Assistants", icon: "key", view: grantsView }],
  ["records", { title: "Records", icon: "table", view: recordsView }],
  ["history", { title: "History", icon: "history", view: historyView }],
  ["lock", { title: "Maintenance lock", icon: "lock", view: lockView }],
]);

addModule({
  superusers: true,
  links: () =>
    [...SECTIONS].map(([name, { title, icon }]) => ({
      segments: ["-", name],
      title,
      icon,
      group: "Admin",
    })),
  async view({ segments: [dash, name, ...rest], params }) {
    const section = dash === "-" && SECTIONS.get(name);
    // An account's address, left from before signing in, means nothing here.
    if (!section) return location.replace(href(["-", "accounts"]));
    await loadSchema();
    return section.view(rest, params);
  },
});

function grantsView([id]) {
  const title = "Assistants";
  if (id) return grantView(superuserSource, id, { title, href: href(["-", "grants"]) });
  const description = "Everyone's grants. Open one to see or undo what it changed.";
  return [pageHeader({ title, description }), h("div", { class: "reading" }, grantsOf())];
}

async function historyView(_, { collection = "", account = "" }) {
  const address = (changes) => href(["-", "history"], { collection, account, ...changes });
  const option = ({ name, title }) =>
    h("option", { value: name, selected: name === collection }, title);
  function onchange({ target }) {
    collection = target.value;
    remember(address());
    feed.replaceChildren(changeFeed(superuserSource, { collection, account }));
  }
  const choices = [{ name: "", title: "All" }, ...schema.collections.values()];
  const [who] = account ? await schema.accounts.withIds([account]) : [];
  const everyone = () => (location = address({ account: "" }));
  const chip = { class: "chip", title: "Remove this filter", onclick: everyone };
  const feed = h("div", {}, changeFeed(superuserSource, { collection, account }));
  return [
    pageHeader({ title: "History" }),
    h(
      "div",
      { class: "stack reading" },
      h(
        "div",
        { class: "inline-form" },
        labelled("Collection", h("select", { onchange }, choices.map(option))),
      ),
      account && h("div", {}, h("button", chip, `By ${who?.email ?? account}`, icon("close"))),
      feed,
    ),
  ];
}

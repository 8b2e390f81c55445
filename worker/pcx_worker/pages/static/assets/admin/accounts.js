// The app's accounts, for a superuser: inviting, disabling, and what each one has.

import { apiPath, call, newId } from "../api.js";
import { grantList } from "../assistants/grants.js";
import { askInDialog, closeButton, copyable, labelled, openDialog } from "../dialog.js";
import { h, icon, notice, pageHeader, toast } from "../dom.js";
import { loadGrants } from "../history/feed.js";
import { liveRegion, refreshRegions } from "../live.js";
import { href } from "../routes.js";
import { showDate } from "../values.js";
import { schema } from "./collections.js";
import { recordList, recordView } from "./records.js";
import { roleCards } from "./roles.js";

const TITLE = "Accounts";
const LISTED = ["email", "disabled", "verified", "created"];
const TOKEN_KEY_LENGTH = 50;
const SESSIONS_END = "Their sessions end, and their assistants are revoked.";

export function accountsView([id], params) {
  const { accounts } = schema;
  if (id) return accountView(id);
  const columns = LISTED.map((name) => accounts.column(name)).filter(
    (c) => c && c !== accounts.label,
  );
  const list = recordList(accounts, params, { columns, sort: "email" });
  const onclick = () => askToInvite();
  const actions = h("button", { class: "primary", onclick }, icon("mail"), "Invite");
  return [pageHeader({ title: TITLE, actions }), liveRegion(loadInvited, drawInvited), list];
}

async function loadInvited() {
  return (await call("GET", apiPath("collections", schema.accounts.name, "invitations"))).items;
}

function drawInvited(invited) {
  function item({ id, email, name, expires }) {
    const onclick = () =>
      askToChange(id, {
        title: `Withdraw the link for ${email}?`,
        consequence: `The account stays, and the link stops working. ${SESSIONS_END}`,
        action: "Withdraw",
        values: newTokenKey(),
      });
    const withdraw = { "aria-label": `Withdraw the link for ${email}`, "data-key": id, onclick };
    const who = h("a", { href: schema.accounts.address(id) }, email);
    const until = h("p", { class: "help" }, name && `${name} · `, "Expires ", showDate(expires));
    return h(
      "li",
      { class: "member" },
      h("div", {}, who, until),
      h("button", withdraw, "Withdraw"),
    );
  }
  const title = "Pending invitations";
  return (
    invited.length > 0 &&
    h(
      "section",
      { class: "card role invited", "aria-label": title },
      h("header", { class: "member" }, h("h2", {}, title)),
      h("ul", {}, invited.map(item)),
    )
  );
}

function accountView(id) {
  const [record, history] = recordView(schema.accounts, id, {
    title: TITLE,
    extend: accountButtons,
  });
  const changes = h(
    "a",
    { href: href(["-", "history"], { account: id }) },
    "All that this account changed",
  );
  const sections = [roleCards(id), h("h2", {}, "Assistants"), grantsOf(id), h("p", {}, changes)];
  return [record, h("div", { class: "stack sections" }, sections), history];
}

// Of one account, or of all.
export function grantsOf(account) {
  const load = async () => (await loadGrants()).filter((g) => !account || g.account === account);
  const addressOf = (id) => href(["-", "grants", id]);
  const region = liveRegion(load, (grants) =>
    grantList(grants, { addressOf, withAccounts: !account, onRevoked: region.refresh }),
  );
  return region;
}

function askToChange(id, { title, consequence, action, values }) {
  async function submit() {
    await call("PATCH", schema.accounts.path(id), values);
    toast("Done");
    refreshRegions();
  }
  askInDialog({ title, content: h("p", {}, consequence), action, submit });
}

function accountButtons({ id, email, disabled }) {
  function button(action, consequence, values) {
    const title = `${action}: ${email}?`;
    const onclick = () => askToChange(id, { title, consequence, action, values: values() });
    return h("button", { "data-key": action, onclick }, action);
  }
  if (disabled === true) {
    const enabled = () => ({ disabled: false });
    return button("Enable", "They can sign in again. Their assistants stay revoked.", enabled);
  }
  const keptOut = () => ({ disabled: true, ...newTokenKey() });
  return [
    h("button", { "data-key": "link", onclick: () => askToInvite(email) }, "Password link"),
    button("Sign out everywhere", `${SESSIONS_END} They can sign in again.`, newTokenKey),
    disabled === false &&
      button("Disable", `${SESSIONS_END} They cannot sign in, and what they wrote stays.`, keptOut),
  ];
}

// An account's tokens are signed with its key, so a new one voids them.
function newTokenKey() {
  return { tokenKey: Array.from({ length: 4 }, newId).join("").slice(0, TOKEN_KEY_LENGTH) };
}

async function askToInvite(knownEmail) {
  const { sendsMail } = await call("GET", "api/context/info").catch(() => ({}));
  const email = h("input", {
    name: "email",
    type: "email",
    required: true,
    value: knownEmail,
    readonly: Boolean(knownEmail),
  });
  const mail = h("input", { name: "mail", type: "checkbox", checked: true });
  async function submit(form) {
    const wanted = {
      email: form.get("email"),
      name: form.get("name")?.trim() ?? "",
      mail: form.has("mail"),
    };
    showInvitation(
      await call("POST", apiPath("collections", schema.accounts.name, "invite"), wanted),
    );
    refreshRegions();
  }
  askInDialog({
    title: knownEmail ? "Make a password link" : "Invite a person",
    content: [
      h("p", { class: "muted" }, "They get a link on which to choose a password."),
      labelled("Email", email),
      !knownEmail &&
        schema.accounts.column("name") &&
        labelled("Name", h("input", { name: "name" })),
      sendsMail && h("label", { class: "choice" }, mail, "Mail the link"),
    ],
    action: "Make link",
    submit,
  });
}

function showInvitation({ email, link, expires, mailed, mailError }) {
  openDialog(
    `The link for ${email}`,
    h(
      "div",
      { class: "stack" },
      mailError && notice("warning", `The mail was not sent: ${mailError}`),
      h(
        "p",
        {},
        mailed ? "It is in the mail. " : "Pass it on to them alone. ",
        "It works once, until ",
        showDate(expires),
        ".",
      ),
      copyable(link, "the link"),
      h("div", { class: "actions" }, closeButton("Done")),
    ),
  );
}

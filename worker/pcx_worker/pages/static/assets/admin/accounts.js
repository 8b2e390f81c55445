// The app's accounts, for a superuser: inviting, disabling, and what each one has.

import { apiPath, call, newId } from "../api.js";
import { grantList } from "../assistants/grants.js";
import { askInDialog, closeButton, copyable, labelled, openDialog } from "../dialog.js";
import { h, icon, notice, pageHeader, toast } from "../dom.js";
import { loadGrants } from "../history/feed.js";
import { liveRegion } from "../live.js";
import { href } from "../routes.js";
import { showDate } from "../values.js";
import { schema } from "./collections.js";
import { recordList, recordView } from "./records.js";
import { roleCards } from "./roles.js";

const TITLE = "Accounts";
const LISTED = ["email", "disabled", "verified", "created"];
const TOKEN_KEY_LENGTH = 50;

export function accountsView([id], params) {
  const { accounts } = schema;
  if (id) return accountView(id);
  const columns = LISTED.map((name) => accounts.column(name)).filter(
    (c) => c && c !== accounts.label,
  );
  const list = recordList(accounts, params, { columns, sort: "email" });
  const onclick = () => askToInvite(list.refresh);
  const actions = h("button", { class: "primary", onclick }, icon("mail"), "Invite");
  return [pageHeader({ title: TITLE, actions }), list];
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

function accountButtons(record, refresh) {
  const { email, disabled } = record;
  function button(action, consequence, values) {
    async function submit() {
      await call("PATCH", schema.accounts.path(record.id), values());
      toast("Done");
      refresh();
    }
    const ask = { title: `${action}: ${email}?`, content: h("p", {}, consequence), action, submit };
    return h("button", { "data-key": action, onclick: () => askInDialog(ask) }, action);
  }
  if (disabled === true) {
    return button("Enable", "They can sign in again. Their assistants stay revoked.", () => ({
      disabled: false,
    }));
  }
  const ends = "Their sessions end, and their assistants are revoked.";
  const link = () => askToInvite(refresh, email);
  return [
    h("button", { "data-key": "link", onclick: link }, "Password link"),
    button("Sign out everywhere", `${ends} They can sign in again.`, newTokenKey),
    disabled === false &&
      button("Disable", `${ends} They cannot sign in, and what they wrote stays.`, () => ({
        disabled: true,
        ...newTokenKey(),
      })),
  ];
}

// An account's tokens are signed with its key, so a new one voids them.
function newTokenKey() {
  return { tokenKey: Array.from({ length: 4 }, newId).join("").slice(0, TOKEN_KEY_LENGTH) };
}

async function askToInvite(onInvited, knownEmail) {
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
    onInvited();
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

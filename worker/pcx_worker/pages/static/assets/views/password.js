// Changes the account's own password.

import { apiPath, call } from "../api.js";
import { catalog } from "../catalog.js";
import { labelled } from "../dialog.js";
import { emptyState, fill, h, notice, pageHeader } from "../dom.js";
import { whileSaving } from "../progress.js";
import { addModule, href, remember } from "../routes.js";
import { leaveNote } from "./sign-in.js";

const TITLE = "Change password";
const FIELDS = [
  ["oldPassword", "Current password", "current-password"],
  ["password", "New password", "new-password"],
  ["passwordConfirm", "New password again", "new-password"],
];
const MISTAKES = {
  validation_invalid_old_password: "That is not your current password.",
  validation_values_mismatch: "The two new passwords differ.",
};
const CONSEQUENCE = "A new password signs you out everywhere, and disconnects all your assistants.";
const OTHER_WAY = "Sign out and choose “Forgot your password?”.";

addModule({
  view: ({ segments }) => segments.join("/") === "-/password" && passwordView(),
  links: () => [{ segments: ["-", "password"], title: TITLE, icon: "lock", group: "Account" }],
});

async function passwordView() {
  const { collectionName } = catalog.account;
  const { password } = await call("GET", apiPath("collections", collectionName, "auth-methods"));
  return [
    pageHeader({ title: TITLE, description: password.enabled && CONSEQUENCE }),
    password.enabled
      ? passwordForm()
      : emptyState("No password", "This app does not use passwords."),
  ];
}

function passwordForm() {
  const { collectionName, id, email } = catalog.account;
  const fields = FIELDS.map(([name, label, autocomplete], index) => {
    const error = h("p", { class: "field-error", id: `${name}-error` });
    const attributes = { name, autocomplete, "aria-describedby": error.id, autofocus: !index };
    const input = h("input", { type: "password", required: true, ...attributes });
    return {
      name,
      input,
      error,
      element: h("div", { class: "field" }, labelled(label, input), error),
    };
  });
  const problem = h("div", { class: "problem" });
  const status = h("span", { class: "muted", role: "status" });
  const button = h("button", { class: "primary" }, TITLE);

  async function save() {
    const values = Object.fromEntries(fields.map(({ name, input }) => [name, input.value]));
    await call("PATCH", apiPath("collections", collectionName, "records", id), values);
    leaveNote("Your password is changed. Sign in with the new one.");
    remember(href([]));
    location.reload();
  }
  function complain({ status, message, fields: mistakes = {} }) {
    for (const { name, input, error } of fields) {
      fill(error, MISTAKES[mistakes[name]?.code] ?? mistakes[name]?.message);
      input.ariaInvalid = String(name in mistakes);
    }
    const first = fields.find(({ name }) => name in mistakes);
    // An update rule refuses as if the record were gone.
    const cause = [403, 404].includes(status)
      ? `This app does not allow it here. ${OTHER_WAY}`
      : message;
    fill(problem, !first && notice("error", cause));
    first?.input.focus();
  }
  function onsubmit(event) {
    event.preventDefault();
    whileSaving(button, status, save).catch(complain);
  }
  return h(
    "form",
    { class: "card padded stack password", onsubmit },
    problem,
    // Tells a password manager whose password this is.
    h("input", { hidden: true, autocomplete: "username", value: email }),
    fields.map((field) => field.element),
    h("div", { class: "actions" }, button, status),
    h("p", { class: "help" }, `Never had a password, or lost it? ${OTHER_WAY}`),
  );
}

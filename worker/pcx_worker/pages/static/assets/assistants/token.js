// Makes a grant with a token, and shows the token once.

import { call } from "../api.js";
import { catalog } from "../catalog.js";
import { askInDialog, closeButton, copyable, labelled, openDialog } from "../dialog.js";
import { h } from "../dom.js";

const DAY_SECONDS = 24 * 3600;
const ACCESS = { read: "Read only", write: "Change everything", some: "Change some tables" };
const LIFETIMES = { 7: "A week", 30: "30 days", 90: "90 days", 365: "A year" };

export function askForToken(endpoint, onMade) {
  const choice = (attributes, title) =>
    h("label", { class: "choice" }, h("input", attributes), title);
  const access = ([value, title]) =>
    choice({ type: "radio", name: "access", value, checked: value === "read" }, title);
  const scope = ({ name, title }) =>
    choice({ type: "checkbox", name: "scope", value: `write:${name}` }, title);
  const lifetime = ([value, title]) => h("option", { value, selected: value === "365" }, title);
  const writable = [...catalog.tables.values()].filter((table) => table.writes.length);
  async function submit(form) {
    const scopes = form.get("access") === "some" ? form.getAll("scope") : [form.get("access")];
    if (!scopes.length) throw new Error("Choose at least one table.");
    const wanted = {
      label: form.get("label").trim(),
      scopes,
      expiresIn: form.get("days") * DAY_SECONDS,
    };
    showToken(await call("POST", "api/context/grants", wanted), endpoint);
    onMade();
  }
  askInDialog({
    title: "Make a token",
    content: [
      labelled(
        "Name",
        h("input", {
          name: "label",
          required: true,
          maxlength: 100,
          placeholder: "What will use it",
        }),
      ),
      h(
        "fieldset",
        { class: "access" },
        h("legend", {}, "What it may do"),
        Object.entries(ACCESS).map(access),
        h("div", { class: "choices", role: "group", "aria-label": "Tables" }, writable.map(scope)),
      ),
      labelled("Valid for", h("select", { name: "days" }, Object.entries(LIFETIMES).map(lifetime))),
    ],
    action: "Make token",
    submit,
  });
}

function showToken({ label, token }, { url }) {
  openDialog(
    `The token for ${label}`,
    h(
      "div",
      { class: "stack" },
      h("p", {}, "Copy it now: it is shown only once. Keep it like a password."),
      copyable(token, "the token"),
      h("p", { class: "muted" }, "Send it to ", h("code", {}, url), " in this header:"),
      h("code", {}, "Authorization: Bearer TOKEN"),
      h("div", { class: "actions" }, closeButton("Done")),
    ),
  );
}

// Modal dialogs, and the form in one that asks before it acts.

import { humanize } from "./catalog.js";
import { fill, h, notice } from "./dom.js";
import { whileSaving } from "./progress.js";

// Shows `content` under a title. Leaving the view closes it.
export function openDialog(title, ...content) {
  const close = () => dialog.close();
  function onclose() {
    dialog.remove();
    removeEventListener("hashchange", close);
  }
  const dialog = h(
    "dialog",
    { class: "card padded", "aria-label": title, onclose },
    h("h2", {}, title),
    content,
  );
  addEventListener("hashchange", close);
  document.body.appendChild(dialog).showModal();
  return dialog;
}

export function closeButton(title) {
  const onclick = ({ target }) => target.closest("dialog").close();
  return h("button", { type: "button", onclick }, title);
}

// Runs `submit(formData)` and closes. If that throws, the dialog stays, with all that was typed.
export function askInDialog({ title, content, action, danger = false, submit }) {
  const problem = h("div", { class: "problem" });
  const button = h("button", { class: danger ? "danger" : "primary" }, action);
  const status = h("p", { class: "muted", role: "status" });
  function onsubmit(event) {
    event.preventDefault();
    fill(problem);
    whileSaving(button, status, async () => {
      await submit(new FormData(event.target));
      dialog.close();
    }).catch((error) => fill(problem, notice("error", reasonFor(error))));
  }
  const actions = h("div", { class: "actions" }, closeButton("Cancel"), button);
  const form = h("form", { class: "stack", onsubmit }, content, problem, status, actions);
  const dialog = openDialog(title, form);
}

// What the server found wrong with each field, or else its message.
export function reasonFor(error) {
  const details = Object.entries(error.fields ?? {}).map(
    ([name, { message }]) => `${humanize(name)}: ${message}`,
  );
  return details.join(" ") || error.message;
}

export function labelled(label, control) {
  return h("label", { class: "field" }, label, control);
}

// Text to take elsewhere. Browsers offer the clipboard only over HTTPS and on loopback.
export function copyable(text, what) {
  const copy = ({ target }) =>
    navigator.clipboard.writeText(text).then(
      () => fill(target, "Copied"),
      () => getSelection().selectAllChildren(code),
    );
  const code = h("code", {}, text);
  const attributes = { type: "button", "aria-label": `Copy ${what}`, onclick: copy };
  const button = navigator.clipboard && h("button", attributes, "Copy");
  return h("div", { class: "copyable" }, code, button);
}

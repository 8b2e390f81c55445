// The parts that every form has: its buttons, its status, and its notice of a draft.

import { fill, h, notice } from "../dom.js";

export function formElement({ action, content, cancel, onSubmit, onChange }) {
  const problem = h("div", { tabindex: -1 });
  const button = h("button", { class: "primary" }, action);
  const status = h("span", { class: "muted", role: "status" });
  function onsubmit(event) {
    event.preventDefault();
    onSubmit();
  }
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onsubmit(event);
  }
  const events = { onsubmit, onkeydown, oninput: onChange, onchange: onChange };
  const element = h(
    "form",
    { class: "card padded record-form", novalidate: true, ...events },
    problem,
    content,
    h("div", { class: "actions" }, button, cancel, status),
  );
  return { element, problem, button, status };
}

export function draftNotice(news, discard) {
  return notice(
    "info",
    h("p", {}, "This is your unsaved draft. ", news && `Meanwhile: ${news}`),
    h("button", { type: "button", onclick: discard }, "Discard the draft"),
  );
}

export function keepOrWarn(draft, value, status) {
  if (!draft.set(value))
    fill(status, "The browser has no room for a draft. Save before you leave.");
}

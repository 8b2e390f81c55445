// The parts that every list has: its search box, the frame that scrolls, and its page buttons.

import { debounce, h, icon } from "../dom.js";

// `onSearch(text)` is called when typing pauses, unless the reader has left the list by then.
export function searchBox(text, onSearch, placeholder = "Search") {
  const input = h("input", {
    type: "search",
    placeholder,
    "aria-label": "Search",
    maxlength: 200,
    value: text,
    oninput: debounce(() => input.isConnected && onSearch(input.value), 200),
  });
  return h("div", { class: "search" }, icon("search"), input);
}

// It takes the focus, so that the keyboard can scroll it.
export function scrollFrame(title, kind, ...content) {
  const attributes = { tabindex: 0, role: "region", "aria-label": title, "data-key": "frame" };
  return h("div", { class: `scroll ${kind}`, ...attributes }, content);
}

export function pager(summary, { number, pages }, onTurn) {
  function turn(title, to, disabled) {
    const onclick = () => {
      onTurn(to);
      scrollTo(0, 0);
    };
    return h("button", { "data-key": title, disabled, onclick }, title);
  }
  const buttons = [
    turn("Previous", Math.min(number - 1, pages), number === 1),
    turn("Next", number + 1, number >= pages),
  ];
  return h(
    "footer",
    { class: "pager" },
    h("span", { class: "muted" }, summary),
    Math.max(number, pages) > 1 && h("div", { class: "actions" }, buttons),
  );
}

export function pageNumber(param) {
  return Math.max(parseInt(param, 10) || 1, 1);
}

// Builds elements. Strings only ever become text nodes, so stored text cannot turn into markup.

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child));
  return element;
}

const ICONS = {
  table: "M4 5h16v14H4zM4 10h16M10 10v9",
  console: "M5 7l5 5-5 5M13 17h6",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l4.5 4.5",
  plus: "M12 5v14M5 12h14",
  menu: "M4 7h16M4 12h16M4 17h16",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  leave: "M10 5H5v14h5M15 8l4 4-4 4M9 12h10",
  board: "M4 5h4v14H4zM10 5h4v9h-4zM16 5h4v12h-4z",
  list: "M9 7h11M9 12h11M9 17h11M4.5 7h.01M4.5 12h.01M4.5 17h.01",
  filter: "M4 6h16M7 12h10M10 18h4",
  page: "M6 3h8l4 4v14H6zM14 3v4h4M9 12h6M9 16h6",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  history: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 8v4l3 2",
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM5 20a7 6 0 0 1 14 0",
  key: "M8 11a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM11 12l8-8M16 7l3 3",
  lock: "M6 11h12v9H6zM8 11V8a4 4 0 0 1 8 0v3",
  mail: "M4 6h16v12H4zM4 7l8 6 8-6",
  reply: "M9 7l-5 5 5 5M4 12h10a6 6 0 0 1 6 6",
  clip: "M17 8v8a5 5 0 0 1-10 0V7a3.5 3.5 0 0 1 7 0v9a2 2 0 0 1-4 0V8",
  close: "M7 7l10 10M17 7L7 17",
  ascending: "M12 19V5M7 10l5-5 5 5",
  descending: "M12 5v14M7 14l5 5 5-5",
};

export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

export function logo() {
  return h("img", { src: new URL("icon.svg", import.meta.url), alt: "" });
}

export function notice(kind, ...content) {
  return h("div", { class: `notice ${kind}`, role: "alert" }, content);
}

export function emptyState(title, text) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, text));
}

export function pageHeader({ title, parent, description, actions }) {
  document.title = title;
  return h(
    "header",
    { class: "page-header" },
    h(
      "div",
      {},
      parent && h("a", { class: "parent", href: parent.href }, parent.title),
      h("h1", { tabindex: -1 }, title),
      description && h("p", { class: "muted" }, description),
    ),
    h("div", { class: "actions" }, actions),
  );
}

export function toast(text) {
  const element = h("div", { class: "toast" }, text);
  fill(document.querySelector(".toasts"), element);
  setTimeout(() => element.remove(), 4000);
}

export function download(href, name) {
  h("a", { href, download: name }).click();
}

export function debounce(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

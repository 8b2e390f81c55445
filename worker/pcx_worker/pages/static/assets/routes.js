// Addresses live in the fragment, so every view is a permalink. No table or record is named "-".

export function href(segments, params = {}) {
  const search = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return `#/${segments.map(encodeURIComponent).join("/")}${search.size ? `?${search}` : ""}`;
}

export function currentRoute() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const segments = path.split("/").filter(Boolean).map(decodeSegment);
  return { segments, params: Object.fromEntries(new URLSearchParams(search)) };
}

function decodeSegment(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

// Keeps the address in step with a view that has already changed.
export function remember(address) {
  history.replaceState(history.state, "", address);
}

// What the modules of modules.js add to the page.
const added = [];

// `view(route)` gives what to show, or nothing if the address is not the module's. `links()` gives
// its menu entries, as { segments, title, icon, group }. `recordSection(table, id)` gives an
// element for the end of a record's page. A module is for accounts, or for `superusers`.
export function addModule({ superusers = false, view, links, recordSection }) {
  added.push({ superusers, view, links, recordSection });
}

export function modulesFor({ superusers }) {
  return added.filter((module) => module.superusers === superusers);
}

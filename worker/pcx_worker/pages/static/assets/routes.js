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
  history.replaceState(null, "", address);
}

// Requests to the app, and the token they carry. Paths are relative, so a proxy may add a prefix.

const TOKEN_KEY = `pcx.token.v1:${location.pathname}`;
const BUSY_RETRIES = 3;

export class ApiError extends Error {
  constructor(status, body) {
    super(body?.message ?? `The server answered ${status}.`);
    this.status = status;
    this.fields = body?.data ?? {};
  }
}

export const token = {
  get: () => localStorage.getItem(TOKEN_KEY),
  set: (value) => localStorage.setItem(TOKEN_KEY, value),
};

// Reloading leaves nothing of the account on the page.
export function signOut() {
  localStorage.removeItem(TOKEN_KEY);
  location.reload();
}

addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (key === TOKEN_KEY && !(oldValue && newValue)) location.reload();
});

export function apiPath(...segments) {
  return `api/${segments.map(encodeURIComponent).join("/")}`;
}

export async function send(method, path, body) {
  const headers = token.get() ? { Authorization: token.get() } : {};
  if (body !== undefined && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { method, headers, body }).catch(() => {
    throw new ApiError(0, { message: "The server cannot be reached." });
  });
  if (response.ok) return response;
  if (response.status === 401 && headers.Authorization) signOut();
  throw new ApiError(response.status, await response.json().catch(() => null));
}

export async function call(method, path, body) {
  const text = await (await send(method, path, body)).text();
  return text ? JSON.parse(text, keepLargeIntegers) : null;
}

function keepLargeIntegers(_key, value, context) {
  const inexact = Number.isInteger(value) && !Number.isSafeInteger(value);
  return inexact && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
}

export async function query(sql, params = []) {
  for (let attempt = 1; ; attempt += 1) {
    try {
      return await call("POST", "api/context/query", params.length ? { sql, params } : { sql });
    } catch (error) {
      if (![429, 503].includes(error.status) || attempt > BUSY_RETRIES) throw error;
      await new Promise((resolve) => setTimeout(resolve, 300 * attempt));
    }
  }
}

// Rows as objects. The array's `truncated` says whether the server cut it short.
export async function select(sql, params) {
  const { columns, rows, truncated } = await query(sql, params);
  const objects = rows.map((row) => Object.fromEntries(columns.map((name, i) => [name, row[i]])));
  return Object.assign(objects, { truncated });
}

export function quoted(name) {
  return `"${name.replaceAll('"', '""')}"`;
}

// Opens the event stream and subscribes again whenever it reconnects.
export function subscribe(topics, { onEvent, onReady, onError }) {
  const stream = new EventSource("api/realtime");
  stream.addEventListener("PB_CONNECT", ({ data }) => {
    const { clientId } = JSON.parse(data);
    send("POST", "api/realtime", { clientId, subscriptions: topics }).then(
      () => onReady(clientId),
      onError,
    );
  });
  stream.addEventListener("error", onError);
  for (const topic of topics) stream.addEventListener(topic, onEvent);
  return stream;
}

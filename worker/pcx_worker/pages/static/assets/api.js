// Requests to the app, and the token they carry. Paths are relative, so a proxy may add a prefix.

const TOKEN_KEY = `pcx.token.v1:${location.pathname}`;
export const DRAFTS_KEY = `pcx.draft.v1:${location.pathname}:`;
const BUSY_RETRIES = 3;
const ID_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789";
const ID_TAKEN = ["validation_not_unique", "validation_pk_invalid"];

export class ApiError extends Error {
  constructor(status, body) {
    super(body?.message ?? `The server answered ${status}.`);
    this.status = status;
    this.fields = body?.data ?? {};
    this.body = body;
  }
}

export const token = {
  get: () => localStorage.getItem(TOKEN_KEY),
  set: (value) => localStorage.setItem(TOKEN_KEY, value),
};

export function signOut() {
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(DRAFTS_KEY)) localStorage.removeItem(key);
  }
  endSession();
}

// Reloading leaves nothing of the account on the page. Its drafts wait for its next sign-in.
function endSession() {
  localStorage.removeItem(TOKEN_KEY);
  document.body.replaceChildren();
  location.reload();
}

// Ends the session if the server no longer accepts it. Only a valid one has a draft owner.
export async function checkSession() {
  const asked = token.get();
  const info = await call("GET", "api/context/info").catch(() => null);
  if (info && !("draftOwner" in info) && asked && asked === token.get()) endSession();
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
    body = toJson(body);
  }
  const response = await fetch(path, { method, headers, body }).catch(() => {
    throw new ApiError(0, { message: "The server cannot be reached." });
  });
  if (response.ok) return response;
  if (response.status === 401 && headers.Authorization) endSession();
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

// As JSON.stringify, but it also takes the large integers that `call` gives.
export function toJson(value) {
  return JSON.stringify(value, (_, v) => (typeof v === "bigint" ? JSON.rawJSON(`${v}`) : v));
}

// A double would change a long number, such as an outside id, that the person never touched.
export function keepDigits(_key, value, context) {
  const inexact = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return inexact && context?.source ? JSON.rawJSON(context.source) : value;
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

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(15));
  return [...bytes].map((byte) => ID_CHARACTERS[byte % ID_CHARACTERS.length]).join("");
}

// The body of a record write. `uploads` are [field, file] pairs.
export function recordBody(values, uploads = []) {
  if (!uploads.length) return values;
  const form = new FormData();
  for (const [name, file] of uploads) form.append(`${name}+`, file);
  form.append("@jsonPayload", toJson(values));
  return form;
}

// Creates the record with this id, unless an earlier try did, whose answer was lost.
// Gives `{id, existed}`.
export async function createOnce(table, id, values, uploads) {
  const post = (body) =>
    call("POST", apiPath("collections", table, "records"), recordBody(body, uploads));
  try {
    return { id: (await post({ id, ...values }))?.id ?? id, existed: false };
  } catch (error) {
    if (![400, 403, 409].includes(error.status)) throw error;
    const code = !values.id && error.fields.id?.code;
    // A hook or another unique field can refuse the repeat before its id does.
    if (ID_TAKEN.includes(code) || (await exists(table, id))) return { id, existed: true };
    if (!code) throw error;
    return { id: (await post(values))?.id, existed: false }; // Its ids have another format.
  }
}

async function exists(table, id) {
  const rows = await select(`SELECT 1 FROM ${quoted(table)} WHERE id = ?`, [id]).catch(() => []);
  return rows.length > 0;
}

// A function that creates records. Called again with the values of a call that failed, it makes
// one record in all.
export function creator(table) {
  let pending;
  return async (values, uploads) => {
    const signature = JSON.stringify([values, uploads?.map(([, f]) => [f.name, f.size])]);
    if (pending?.signature !== signature) pending = { signature, id: newId() };
    const created = await createOnce(table, pending.id, values, uploads);
    pending = undefined;
    return created;
  };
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

// The consent page: signs the person in through the login routes, then sends their choice.

const root = new URL("..", location.href);
const { collection, scopes } = document.querySelector("main").dataset;
const asked = scopes.split(" ");
const byId = (id) => document.getElementById(id);
const authPath = (action) => `api/collections/${collection}/${action}`;
// A login made here is not saved: it serves this one consent.
let token = "";
let otpId = "";
let busy = false;

async function call(method, path, body) {
  const response = await fetch(new URL(path, root), {
    method,
    headers: { "Content-Type": "application/json", ...(token && { Authorization: token }) },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("The server cannot be reached. Try again.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  if (response.status === 401) askToSignIn();
  throw new Error(answer.message ?? answer.error_description ?? `Error ${response.status}.`);
}

function report(error) {
  byId("problem").textContent = error.message;
}

function onSubmit(id, action) {
  byId(id)?.addEventListener("submit", async (event) => {
    event.preventDefault();
    // A second press would mail a second code, or make a second grant.
    if (busy) return;
    busy = true;
    byId("problem").textContent = "";
    await action(new FormData(event.target)).catch(report);
    busy = false;
  });
}

function showForm(id) {
  for (const form of byId("sign-in").querySelectorAll("form")) form.hidden = form.id !== id;
  byId(id)?.querySelector("input").focus();
}

function askToSignIn() {
  token = "";
  byId("choice").hidden = true;
  byId("sign-in").hidden = false;
  showForm(byId("sign-in").querySelector("form")?.id);
}

async function signIn(action, body) {
  const login = await call("POST", authPath(action), body);
  token = login.token;
  const { tables } = await call("GET", "api/context/info");
  const named = asked.filter((scope) => scope.startsWith("write:"));
  const writable = Object.keys(tables).filter((name) => tables[name].writes.length);
  const offered = named.length ? named : writable.map((name) => `write:${name}`);
  byId("collections")?.replaceChildren(...offered.map((scope) => checkbox(scope, named.length > 0)));
  byId("account").textContent = login.record.email || login.record.id;
  byId("problem").textContent = "";
  byId("sign-in").hidden = true;
  byId("choice").hidden = false;
}

function checkbox(value, checked) {
  const label = document.createElement("label");
  const input = document.createElement("input");
  Object.assign(input, { type: "checkbox", name: "scope", value, checked });
  label.append(input, value.replace("write:", "").replaceAll("_", " "));
  return label;
}

// The provider sends the popup to the app, which passes the code to this page over its event stream.
async function signInWith(provider) {
  // Opened now, while the click still counts as permission to open it.
  const popup = window.open("", "pcx-provider", "width=520,height=680");
  if (!popup) throw new Error("Allow pop-ups for this page, then try again.");
  const redirectURL = new URL("api/oauth2-redirect", root).href;
  const stream = new EventSource(new URL("api/realtime", root));
  const next = (name) =>
    new Promise((resolve, reject) => {
      stream.addEventListener(name, ({ data }) => resolve(JSON.parse(data)));
      stream.onerror = () => reject(new Error("The connection was lost. Try again."));
    });
  try {
    const { clientId } = await next("PB_CONNECT");
    await call("POST", "api/realtime", { clientId, subscriptions: ["@oauth2"] });
    const { oauth2 } = await call("GET", authPath("auth-methods"));
    const { authURL, codeVerifier } = oauth2.providers.find(({ name }) => name === provider);
    const url = new URL(authURL);
    url.searchParams.set("state", clientId);
    url.searchParams.set("redirect_uri", redirectURL);
    popup.location = url.href;
    const { code, error } = await next("@oauth2");
    if (error || !code) throw new Error(`You were not signed in (${error ?? "no code"}).`);
    await signIn("auth-with-oauth2", { provider, code, codeVerifier, redirectURL });
  } finally {
    stream.close();
    popup.close();
  }
}

onSubmit("by-password", (form) =>
  signIn("auth-with-password?friendly=true", {
    identity: form.get("identity").trim(),
    password: form.get("password"),
  }),
);
onSubmit("by-mail", async (form) => {
  ({ otpId } = await call("POST", authPath("request-otp"), { email: form.get("email").trim() }));
  showForm("by-code");
});
onSubmit("by-code", (form) =>
  signIn("auth-with-otp", { otpId, password: form.get("code").replace(/\s/g, "") }),
);
onSubmit("choice", async (form) => {
  const scopes = form.get("access") === "some" ? form.getAll("scope") : [form.get("access")];
  if (!scopes.length) throw new Error("Choose at least one collection.");
  const { redirect } = await call("POST", `oauth/consent${location.search}`, { scopes });
  location.replace(redirect);
});
for (const button of document.querySelectorAll("[data-show]")) {
  button.onclick = () => showForm(button.dataset.show);
}
for (const button of document.querySelectorAll("[data-provider]")) {
  button.onclick = () => signInWith(button.dataset.provider).catch(report);
}
byId("switch").onclick = askToSignIn;

// Someone who is signed in to the app's own page is asked only for their consent.
token = localStorage.getItem(`pcx.token.v1:${root.pathname}`) ?? "";
if (token) signIn("auth-refresh").catch(askToSignIn);
else askToSignIn();

// The sign-in page, by password, by a mailed code or with Google.

import { apiPath, call, subscribe } from "../api.js";
import { humanize } from "../catalog.js";
import { fill, h, notice } from "../dom.js";

const CODE_INPUT = { inputmode: "numeric", autocomplete: "one-time-code" };

// Resolves with the server's answer once someone has signed in.
export async function signIn(info) {
  const path = (action) => apiPath("collections", info.authCollection, action);
  const methods = await call("GET", path("auth-methods"));
  const google = methods.oauth2.providers?.find((provider) => provider.name === "google");
  const byCode = methods.otp.enabled && info.sendsMail;
  const problem = h("div");
  const step = h("div", { class: "stack" });
  document.title = `Sign in to ${info.name}`;

  return new Promise((resolve) => {
    let busy = false;
    // A second press would mail a second code, or spend one of the few tries.
    async function attempt(action, body, onAnswer = resolve) {
      if (busy) return;
      busy = true;
      fill(problem);
      await call("POST", path(action), body).then(onAnswer, complain);
      busy = false;
    }
    const complain = (error) => fill(problem, notice("error", reasonFor(error)));
    function show(...content) {
      fill(problem);
      fill(step, content).querySelector("input")?.focus();
    }
    const other = (title, onclick) => h("button", { class: "link", onclick }, title);
    const askPassword = () =>
      show(
        passwordForm(methods.password.identityFields, (credentials) =>
          attempt("auth-with-password", credentials),
        ),
        byCode && other("Email me a code instead", askEmail),
      );
    const askEmail = () =>
      show(
        oneFieldForm("Email", { type: "email", autocomplete: "email" }, "Send code", (email) =>
          attempt("request-otp", { email }, ({ otpId }) => askCode(email, otpId)),
        ),
        methods.password.enabled && other("Use a password instead", askPassword),
      );
    const askCode = (email, otpId) =>
      show(
        h("p", { class: "muted", role: "status" }, `If ${email} may sign in, a code is on its way.`),
        oneFieldForm("Code", CODE_INPUT, "Sign in", (code) =>
          attempt("auth-with-otp", { otpId, password: code.replace(/\s/g, "") }),
        ),
        other("Ask for another code", askEmail),
      );
    const withGoogle = () =>
      askGoogle(google).then((grant) => attempt("auth-with-oauth2", grant), complain);
    const firstStep = methods.password.enabled ? askPassword : byCode && askEmail;
    const card = h(
      "div",
      { class: "card" },
      h("img", { src: "assets/icon.svg", alt: "" }),
      h("h1", {}, document.title),
      problem,
      google && h("button", { onclick: withGoogle }, "Continue with Google"),
      google && firstStep && h("p", { class: "divider" }, "or"),
      step,
      !google && !firstStep && h("p", {}, "This app has no way to sign in here."),
    );
    fill(document.body, h("main", { class: "sign-in" }, card));
    if (firstStep) firstStep();
    card.querySelector("input, button")?.focus();
  });
}

function reasonFor(error) {
  const details = Object.entries(error.fields ?? {}).map(
    ([name, { message }]) => `${humanize(name)}: ${message}`,
  );
  return [error.message, ...details].join(" ");
}

function oneFieldForm(label, attributes, action, submit) {
  const input = h("input", { required: true, ...attributes });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value.trim());
  };
  return h(
    "form",
    { onsubmit },
    h("label", { class: "field" }, label, input),
    h("button", { class: "primary" }, action),
  );
}

function passwordForm(identityFields, submit) {
  const identity = h("input", { required: true, autocomplete: "username", autocapitalize: "none" });
  const password = h("input", {
    required: true,
    autocomplete: "current-password",
    type: "password",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    submit({ identity: identity.value.trim(), password: password.value });
  };
  return h(
    "form",
    { onsubmit },
    h("label", { class: "field" }, humanize(identityFields.join(" or ")), identity),
    h("label", { class: "field" }, "Password", password),
    h("button", { class: "primary" }, "Sign in"),
  );
}

let stream;

// Google sends the popup to the app, which passes the code to this page over its event stream.
function askGoogle({ authURL, codeVerifier }) {
  const redirectURL = new URL("api/oauth2-redirect", location.href).href;
  // Opened now, while the click still counts as permission to open it.
  const popup = window.open("", "pcx-google", "width=520,height=680");
  if (!popup) return Promise.reject(new Error("Allow pop-ups for this page, then try again."));
  stream?.close();
  return new Promise((resolve, reject) => {
    stream = subscribe(["@oauth2"], {
      onReady(clientId) {
        const url = new URL(authURL);
        url.searchParams.set("state", clientId);
        url.searchParams.set("redirect_uri", redirectURL);
        popup.location = url.href;
      },
      onEvent({ data }) {
        const { code, error } = JSON.parse(data);
        if (code && !error) resolve({ provider: "google", code, codeVerifier, redirectURL });
        else reject(new Error(`Google did not sign you in (${error ?? "no code"}).`));
      },
      onError: () => reject(new Error("The connection was lost. Try again.")),
    });
  }).finally(() => {
    stream.close();
    popup.close();
  });
}

// The sign-in page, by password or with Google.

import { apiPath, call, subscribe } from "../api.js";
import { humanize } from "../catalog.js";
import { fill, h, notice } from "../dom.js";

// Resolves with the server's answer once someone has signed in.
export async function signIn(info) {
  const path = (action) => apiPath("collections", info.authCollection, action);
  const methods = await call("GET", path("auth-methods"));
  const google = methods.oauth2.providers?.find((provider) => provider.name === "google");
  const problem = h("div");
  document.title = `Sign in to ${info.name}`;

  return new Promise((resolve) => {
    function attempt(signingIn) {
      fill(problem);
      return signingIn.then(resolve, (error) => fill(problem, notice("error", error.message)));
    }
    const withPassword = (credentials) =>
      attempt(call("POST", path("auth-with-password"), credentials));
    const withGoogle = () =>
      attempt(askGoogle(google).then((grant) => call("POST", path("auth-with-oauth2"), grant)));
    const card = h(
      "div",
      { class: "card" },
      h("img", { src: "assets/icon.svg", alt: "" }),
      h("h1", {}, document.title),
      problem,
      google && h("button", { onclick: withGoogle }, "Continue with Google"),
      google && methods.password.enabled && h("p", { class: "divider" }, "or"),
      methods.password.enabled && passwordForm(methods.password.identityFields, withPassword),
      !google && !methods.password.enabled && h("p", {}, "This app has no way to sign in here."),
    );
    fill(document.body, h("main", { class: "sign-in" }, card));
    card.querySelector("input, button")?.focus();
  });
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

// The sign-in page, by password, by a mailed code or with Google, and for superusers.

import { apiPath, call, subscribe } from "../api.js";
import { humanize } from "../catalog.js";
import { labelled, reasonFor } from "../dialog.js";
import { fill, h, logo, notice } from "../dom.js";

const EMAIL_INPUT = { type: "email", autocomplete: "email" };
const CODE_INPUT = { inputmode: "numeric", autocomplete: "one-time-code" };
const NOTE_KEY = `pcx.note.v1:${location.pathname}`;
// What the API says when the auth rule refuses, as PocketBase does.
const RULE_FAILED = "The request doesn't satisfy the collection requirements to authenticate.";
const NOT_ADMITTED = "This account may not sign in here. Ask an administrator.";
const LOCKED = "The app is locked for maintenance. Until that ends, only existing accounts get a code.";

// For the next sign-in page in this tab to show.
export function leaveNote(text) {
  sessionStorage.setItem(NOTE_KEY, text);
}

// Resolves with the server's answer once someone has signed in.
export async function signIn(info) {
  const methods = await call("GET", apiPath("collections", info.authCollection, "auth-methods"));
  return new Promise((resolve) => new SignIn(info, methods, resolve).open());
}

class SignIn {
  #problem = h("div");
  #step = h("div", { class: "stack" });
  #isBusy = false;

  constructor(info, { password, otp, oauth2 }, onSession) {
    Object.assign(this, { info, password, onSession });
    this.google = oauth2.providers?.find((provider) => provider.name === "google");
    this.byCode = otp.enabled && info.sendsMail;
  }

  open() {
    document.title = `Sign in to ${this.info.name}`;
    const title = h("h1", {}, document.title);
    const card = h("div", { class: "card" }, logo(), title, this.#problem, this.#step);
    fill(document.body, h("main", { class: "sign-in" }, card));
    this.#start();
    const note = sessionStorage.getItem(NOTE_KEY);
    sessionStorage.removeItem(NOTE_KEY);
    if (note) fill(this.#problem, notice("good", note));
  }

  #start(byPassword = this.password.enabled) {
    const form = byPassword ? this.#passwordStep() : this.byCode && this.#emailStep();
    const withGoogle = () =>
      askGoogle(this.google).then(
        (grant) => this.#attempt("auth-with-oauth2", grant),
        (error) => this.#complain(error),
      );
    this.#show(
      this.google && h("button", { onclick: withGoogle }, "Continue with Google"),
      this.google && form && h("p", { class: "divider" }, "or"),
      form,
      !this.google && !form && h("p", {}, "This app has no way to sign in here."),
      link("Sign in as a superuser", () => this.#askSuperuser(), "aside"),
    );
  }

  #passwordStep() {
    return [
      passwordForm(this.password.identityFields, (credentials) => this.#tryPassword(credentials)),
      link("Forgot your password?", () => this.#askForReset()),
      this.byCode && link("Email me a code instead", () => this.#start(false)),
    ];
  }

  #emailStep() {
    const onAnswer = (email, { otpId }) => this.#askCode(email, otpId);
    return [
      this.info.locked && h("p", { class: "muted" }, LOCKED),
      oneFieldForm("Email", EMAIL_INPUT, "Send code", (email) =>
        this.#attempt("request-otp", { email }, { onAnswer: (answer) => onAnswer(email, answer) }),
      ),
      this.password.enabled && link("Use a password instead", () => this.#start()),
    ];
  }

  #askCode(email, otpId) {
    this.#show(
      h("p", { class: "muted", role: "status" }, `If ${email} may sign in, a code is on its way.`),
      oneFieldForm("Code", CODE_INPUT, "Sign in", (code) =>
        this.#attempt("auth-with-otp", { otpId, password: code.replace(/\s/g, "") }),
      ),
      link("Ask for another code", () => this.#start(false)),
    );
  }

  #askForReset() {
    const back = link("Back to signing in", () => this.#start());
    const tell = (text) => this.#show(h("p", { role: "status" }, text), back);
    if (!this.info.sendsMail) {
      return tell("This app sends no mail. Ask an administrator for a link to set a new password.");
    }
    const send = (email) => {
      const onAnswer = () => tell(`If ${email} has an account, a link is on its way.`);
      this.#attempt("request-password-reset", { email }, { onAnswer });
    };
    this.#show(
      h("p", { class: "muted" }, "We will mail you a link to choose a new password."),
      oneFieldForm("Email", EMAIL_INPUT, "Send link", send),
      back,
    );
  }

  #askSuperuser() {
    this.#show(
      h("p", { class: "muted" }, "As a superuser, to manage accounts and records."),
      passwordForm(["email"], (credentials) => this.#tryPassword(credentials, "_superusers")),
      link("Sign in with an account instead", () => this.#start()),
    );
  }

  #tryPassword(credentials, collection) {
    this.#attempt("auth-with-password?friendly=true", credentials, { collection });
  }

  // A second press would mail a second code, or spend one of the few tries.
  async #attempt(action, body, options = {}) {
    const { collection = this.info.authCollection, onAnswer = this.onSession } = options;
    if (this.#isBusy) return;
    this.#isBusy = true;
    fill(this.#problem);
    const path = `${apiPath("collections", collection)}/${action}`;
    await call("POST", path, body).then(onAnswer, (error) => this.#complain(error));
    this.#isBusy = false;
  }

  #complain(error) {
    fill(
      this.#problem,
      notice("error", error.message === RULE_FAILED ? NOT_ADMITTED : reasonFor(error)),
    );
  }

  #show(...content) {
    fill(this.#problem);
    fill(this.#step, content);
    (this.#step.querySelector("input") ?? this.#step.querySelector("button")).focus();
  }
}

function link(title, onclick, kind = "") {
  return h("button", { class: `link ${kind}`, onclick }, title);
}

function oneFieldForm(label, attributes, action, submit) {
  const input = h("input", { required: true, ...attributes });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value.trim());
  };
  return h("form", { onsubmit }, labelled(label, input), h("button", { class: "primary" }, action));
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
    labelled(humanize(identityFields.join(" or ")), identity),
    labelled("Password", password),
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

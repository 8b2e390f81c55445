// The pages behind the links in mails, and the end of an OAuth2 popup.
// The token travels in the fragment, so it reaches no server log. Nothing is sent before a click,
// so a mail scanner that opens the link confirms nothing.

const FORMS = {
  "confirm-verification": {
    title: "Verify your email",
    about: (claims) => `Confirm that ${claims.email} is your address.`,
    fields: [],
    button: "Verify",
    done: "Your email address is verified. You can close this page.",
  },
  "confirm-password-reset": {
    title: "Choose a new password",
    about: (claims) => `For ${claims.email}.`,
    fields: [
      ["password", "New password", "new-password"],
      ["passwordConfirm", "New password again", "new-password"],
    ],
    button: "Set password",
    done: "Your password is changed. You can log in with it now.",
    leadsToApp: true,
  },
  "accept-invitation": {
    route: "confirm-password-reset",
    title: "Choose your password",
    about: (claims) => `You will sign in as ${claims.email}.`,
    fields: [
      ["password", "Password", "new-password"],
      ["passwordConfirm", "Password again", "new-password"],
    ],
    button: "Set password",
    done: "Your password is set.",
    leadsToApp: true,
  },
  "confirm-email-change": {
    title: "Confirm your new email",
    about: (claims) => `Enter your password to change your address to ${claims.newEmail}.`,
    fields: [["password", "Password", "current-password"]],
    button: "Change email",
    done: "Your email address is changed. You can log in with it now.",
  },
};

const form = document.querySelector("form");
const button = form.querySelector("button");

function show(title, about) {
  document.title = document.querySelector("h1").textContent = title;
  document.getElementById("about").textContent = about;
}

function report(text, failed) {
  const outcome = document.getElementById("outcome");
  outcome.textContent = text;
  outcome.className = failed ? "failed" : "";
}

function readClaims(token) {
  try {
    const binary = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(binary, (c) => c.charCodeAt(0))));
  } catch {
    return null;
  }
}

async function submit(action, token, claims) {
  const { route = action, done, leadsToApp } = FORMS[action];
  const response = await fetch(`../api/collections/${claims.collectionId}/${route}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ ...Object.fromEntries(new FormData(form)), token }),
  });
  if (response.ok) {
    form.hidden = true;
    document.getElementById("onward").hidden = !leadsToApp;
    return report(done, false);
  }
  const { data, message } = await response.json();
  const causes = Object.values(data ?? {}).map((item) => item.message);
  report(data?.token ? "This link is used or has expired. Ask for a new one." : causes.join(" ") || message, true);
}

function showForm(action, token, claims) {
  const page = FORMS[action];
  show(page.title, page.about(claims));
  for (const [name, text, autocomplete] of page.fields) {
    const label = document.createElement("label");
    const input = document.createElement("input");
    label.append(text, Object.assign(input, { name, autocomplete, type: "password", required: true }));
    document.getElementById("fields").append(label);
  }
  button.textContent = page.button;
  form.hidden = false;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    button.disabled = true;
    submit(action, token, claims)
      .catch(() => report("The server did not answer. Try again.", true))
      .finally(() => (button.disabled = false));
  });
}

const [, , action, token = ""] = location.hash.split("/");
const claims = readClaims(token);
if (action === "oauth2-redirect-success") {
  show("Login completed", "You can close this window and go back to the app.");
  window.close();
} else if (action === "oauth2-redirect-failure") {
  show("Login failed", "Close this window and try again from the app.");
} else if (!Object.hasOwn(FORMS, action)) {
  show("Nothing to confirm", "This page only serves the links in account mails.");
} else if (/^\w+$/.test(claims?.collectionId ?? "")) {
  showForm(action, token, claims);
} else {
  show("Broken link", "This link is incomplete. Copy all of it from the mail.");
}
addEventListener("hashchange", () => location.reload());

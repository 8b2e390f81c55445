// How to connect an assistant: the app's address, and the steps in each client.

import { call } from "../api.js";
import { copyable } from "../dialog.js";
import { h, notice } from "../dom.js";

const NO_OAUTH =
  "Assistants cannot sign in here until the operator sets the app's public URL. A token works.";

// The address that OAuth is bound to, which may differ from the one in the browser.
export async function loadEndpoint() {
  const [info, metadata] = await Promise.all([
    call("GET", "api/context/info"),
    call("GET", ".well-known/oauth-protected-resource/mcp").catch((error) => {
      if (error.status !== 404) throw error;
    }),
  ]);
  return {
    name:
      info.name
        .toLowerCase()
        .match(/[a-z0-9]+/g)
        ?.join("-") ?? "pcx",
    url: metadata?.resource ?? new URL("mcp", location.href).href,
    hasOAuth: Boolean(metadata),
  };
}

export function connectCard(endpoint, makeToken) {
  const client = ([title, steps]) =>
    h(
      "details",
      { name: "client" },
      h("summary", {}, title),
      h(
        "ol",
        { class: "steps" },
        steps.filter(Boolean).map((step) => h("li", {}, step)),
      ),
    );
  return h(
    "section",
    { class: "card padded stack connect" },
    h("h2", {}, "Connect an assistant"),
    h(
      "p",
      { class: "muted" },
      "Give it this address. You then sign in, and choose what it may do.",
    ),
    copyable(endpoint.url, "the address"),
    !endpoint.hasOAuth && notice("warning", NO_OAUTH),
    h("div", {}, Object.entries(stepsByClient(endpoint)).map(client)),
    h(
      "p",
      { class: "muted" },
      "A script, or a client that cannot sign in, sends a token in a header.",
    ),
    h("div", {}, h("button", { onclick: makeToken }, "Make a token")),
  );
}

function stepsByClient({ name, url }) {
  const json = (value) => copyable(JSON.stringify(value, null, 2), "the settings");
  const needsHttps =
    !url.startsWith("https:") &&
    "It calls from its own servers, so first have the app put on the internet, over HTTPS.";
  return {
    Claude: [
      needsHttps,
      "Open Connectors, under Customize or Settings, and choose Add custom connector. On a Team or Enterprise plan, an owner adds it for everyone.",
      "Enter a name and the address. Leave the OAuth client ID and secret empty.",
      "Choose Connect, and sign in.",
    ],
    ChatGPT: [
      needsHttps,
      "On the web, turn on Developer mode in Settings, under Apps and Advanced settings. In a workspace, an admin must allow it.",
      "Choose Create app. Enter a name and the address, and choose OAuth, with no client ID.",
      "Sign in.",
    ],
    "Claude Code": [
      ["Run:", copyable(`claude mcp add --transport http ${name} ${url}`, "the command")],
      "In Claude Code, enter /mcp, choose the server, and sign in.",
    ],
    "VS Code": [
      ["Add this to .vscode/mcp.json:", json({ servers: { [name]: { type: "http", url } } })],
      "Start the server, and sign in.",
    ],
    Cursor: [
      ["Add this to ~/.cursor/mcp.json:", json({ mcpServers: { [name]: { url } } })],
      "Turn the server on under Customize, and sign in.",
    ],
  };
}

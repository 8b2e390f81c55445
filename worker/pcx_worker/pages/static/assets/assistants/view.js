// The Assistants page: the account's grants, and how to connect another.

import { h, pageHeader } from "../dom.js";
import { accountSource } from "../history/account.js";
import { loadGrants } from "../history/feed.js";
import { liveRegion } from "../live.js";
import { addModule, href } from "../routes.js";
import { connectCard, loadEndpoint } from "./connect.js";
import { grantList, grantView } from "./grants.js";
import { askForToken } from "./token.js";

const TITLE = "Assistants";
const PATH = ["-", "assistants"];

addModule({
  view: ({ segments: [dash, name, id] }) => dash === "-" && name === PATH[1] && assistantsView(id),
  links: () => [{ segments: PATH, title: TITLE, icon: "key", group: "Account" }],
});

async function assistantsView(grantId) {
  if (grantId) return grantView(accountSource, grantId, { title: TITLE, href: href(PATH) });
  const endpoint = await loadEndpoint();
  const addressOf = (id) => href([...PATH, id]);
  const list = liveRegion(loadGrants, (grants) =>
    grantList(grants, { addressOf, onRevoked: list.refresh }),
  );
  return [
    pageHeader({
      title: TITLE,
      description:
        "Each acts as you, within what you allowed it. Open one to see or undo what it changed.",
    }),
    h(
      "div",
      { class: "columns assistants" },
      list,
      connectCard(endpoint, () => askForToken(endpoint, list.refresh)),
    ),
  ];
}

// The addresses of the tables that pages.json declares as documents.

import { catalog } from "../catalog.js";
import { addModule } from "../routes.js";
import { editorView } from "./editor.js";
import { libraryView } from "./library.js";
import { readerView } from "./reader.js";
import { Documents } from "./store.js";

// Any other parameter, such as a filter, asks for the plain list.
const LIBRARY_PARAMS = ["q", "page"];

function view({ segments: [name, id, action], params }) {
  const table = catalog.tables.get(name);
  if (!table?.document) return null;
  const documents = new Documents(table);
  if (!id) {
    const isOurs = Object.keys(params).every((key) => LIBRARY_PARAMS.includes(key));
    return isOurs && libraryView(documents, params);
  }
  if (!action) return readerView(documents, id, params);
  // Without versions, an edit is an ordinary update, by the ordinary form.
  if (!table.document.versions) return null;
  if (id === "-" && action === "new") return editorView(documents, null, params);
  return action === "edit" && editorView(documents, id, params);
}

function links() {
  const tables = [...catalog.tables.values()].filter((table) => table.document);
  return tables.map((table) => ({ segments: [table.name], title: table.title, icon: "page" }));
}

addModule({ view, links });

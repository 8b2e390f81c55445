// The page on which a record is created or edited.

import { LABEL, loadRecord } from "../catalog.js";
import { h, pageHeader, toast } from "../dom.js";
import { RecordForm } from "../forms/record-form.js";
import { href, remember } from "../routes.js";
import { missingRecord } from "./record.js";

export async function formView(table, id, params) {
  const row = id ? await loadRecord(table, id) : null;
  if (id && !row) return missingRecord(table);
  const back = href(id ? [table.name, id] : [table.name]);
  const address = location.hash;
  const form = await RecordForm.open(table, row, {
    preset: presetFrom(table, params),
    cancel: h("a", { class: "button", href: back }, "Cancel"),
    onSaved(saved, message) {
      // A slow save must not take the person away from what they have moved on to.
      if (form.element.isConnected) location.replace(href([table.name, saved].filter(Boolean)));
      toast(message);
    },
    onStored: (stored) => remember(stored ? href([table.name, stored, "edit"]) : address),
  });
  return [
    pageHeader({
      title: `${id ? "Edit" : "New"} ${table.singular}`,
      parent: { title: id ? row[LABEL] : table.title, href: back },
    }),
    form.element,
  ];
}

// A record made from a filtered list starts with that list's relation.
function presetFrom(table, { where, is }) {
  const column = table.column(where);
  return column?.relation && is ? { [where]: column.multiple ? JSON.stringify([is]) : is } : {};
}

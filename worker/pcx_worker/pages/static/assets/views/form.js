// The page on which a record is created or edited.

import { LABEL, loadRecord, targetOf } from "../catalog.js";
import { h, pageHeader, toast } from "../dom.js";
import { RecordForm } from "../forms/record-form.js";
import { listOf } from "../lists/view.js";
import { href, remember } from "../routes.js";
import { missingRecord } from "./record.js";

export async function formView(table, id, params) {
  const row = id ? await loadRecord(table, id) : null;
  if (id && !row) return missingRecord(table);
  const preset = presetFrom(table, params);
  const parent = await parentOf(table, row, preset);
  const address = location.hash;
  const form = await RecordForm.open(table, row, {
    preset,
    cancel: h("a", { class: "button", href: parent.href }, "Cancel"),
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
      parent,
    }),
    form.element,
  ];
}

// Where Cancel leads: to the record, to the one that it is added to, or else to the list.
async function parentOf(table, row, preset) {
  const [[name, id] = []] = Object.entries(preset);
  const target = name && targetOf(table.column(name));
  const [owner, record] = target ? [target, await loadRecord(target, id)] : [table, row];
  return record ? { title: record[LABEL], href: href([owner.name, record.id]) } : listOf(table);
}

// A record made from a filtered list starts with that list's relation.
function presetFrom(table, { where, is }) {
  const column = table.column(where);
  return column?.relation && is ? { [where]: column.multiple ? JSON.stringify([is]) : is } : {};
}

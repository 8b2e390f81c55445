// The dialogs in which a superuser creates, edits and deletes a record.

import { call, recordBody, send } from "../api.js";
import { isManaged } from "../catalog.js";
import { askInDialog } from "../dialog.js";
import { h, toast } from "../dom.js";
import { CHOICES_LISTED } from "../forms/choices.js";
import { Picker } from "../forms/picker.js";
import { inputFor } from "../views/inputs.js";
import { asRow, schema } from "./collections.js";

const CHOICES = {
  async find(collection, _condition, text) {
    const sort = collection.label?.name ?? "id";
    const options = {
      filter: collection.search(text),
      sort,
      perPage: CHOICES_LISTED,
      skipTotal: true,
    };
    return (await collection.list(options)).items.map((record) => collection.choiceOf(record));
  },
  withId: async (collection, id) => collection.choiceOf(await call("GET", collection.path(id))),
};

// A `record` without an id gives a new one's first values. `onSaved` gets the stored record.
export function editRecord(collection, record, onSaved) {
  const row = asRow(collection, record);
  const columns = collection.columns.filter((column) => !isManaged(column));
  const fields = columns.map((column) => fieldFor(column, row));
  if (collection.type === "auth") fields.push(passwordField(record));
  async function submit() {
    const isChecked = record.id && collection.column("revision");
    const values = isChecked ? { expected_revision: record.revision } : {};
    for (const field of fields) Object.assign(values, field.changes(!record.id));
    const body = recordBody(
      values,
      fields.flatMap((field) => field.uploads?.() ?? []),
    );
    const saved = await call(record.id ? "PATCH" : "POST", collection.path(record.id), body);
    toast("Saved");
    onSaved(saved);
  }
  askInDialog({
    title: record.id ? `Edit in ${collection.title}` : `Add to ${collection.title}`,
    content: fields.map((field) => field.element),
    action: "Save",
    submit,
  });
}

export function deleteRecord(collection, id, name, onDeleted) {
  askInDialog({
    title: `Delete ${name} from ${collection.title}?`,
    content: h(
      "p",
      {},
      collection.type === "auth" ? "This is final." : "History can bring it back.",
    ),
    action: "Delete",
    danger: true,
    async submit() {
      await send("DELETE", collection.path(id));
      toast("Deleted");
      onDeleted();
    },
  });
}

function fieldFor(column, row) {
  const input = column.relation ? relationInput(column, row) : inputFor(column, row[column.name]);
  const initial = JSON.stringify(input.state());
  function changes(isNew) {
    // A new record gets each box as it is shown, whatever the app's default.
    const isSent = JSON.stringify(input.state()) !== initial || (isNew && input.isSet);
    try {
      const value = input.read();
      return isSent || (isNew && column.field === "bool") ? { [column.name]: value } : {};
    } catch (error) {
      throw new Error(`${column.title}: ${error.message}`);
    }
  }
  const uploads = () => (input.uploads?.() ?? []).map((file) => [column.name, file]);
  return { element: frame(column, input), changes, uploads };
}

function relationInput({ name, title, relation, multiple }, row) {
  const picker = new Picker(schema.collections.get(relation), {
    title,
    multiple,
    choices: CHOICES,
  });
  picker.ids = multiple ? JSON.parse(row[name] ?? "[]") : [row[name]].filter(Boolean);
  const read = () => (multiple ? picker.read() : (picker.read()[0] ?? ""));
  const { element, control, ids } = picker;
  return { element, control, read, state: () => picker.ids, isSet: ids.length > 0 };
}

function passwordField(record) {
  const control = h("input", { type: "password", autocomplete: "new-password" });
  const description = record.id && "Leave it empty to keep the present one.";
  const column = { name: "password", title: "New password", required: !record.id, description };
  const changes = () =>
    control.value && { password: control.value, passwordConfirm: control.value };
  return { element: frame(column, { element: control, control }), changes };
}

function frame({ name, title, required, description }, { element, control }) {
  control.id = `field-${name}`;
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id, class: required && "required" }, title),
    element,
    description && h("p", { class: "help" }, description),
  );
}

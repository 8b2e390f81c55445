// The dialogs in which a superuser creates, edits and deletes a record.
//
// The form has the fields and drafts of the ordinary one, but reads through the record API.

import { call, newId, recordBody, send } from "../api.js";
import { isBlank } from "../catalog.js";
import { askInDialog, closeButton, openDialog } from "../dialog.js";
import { h, toast } from "../dom.js";
import { draftOf } from "../drafts.js";
import { CHOICES_LISTED } from "../forms/choices.js";
import { Currency, formColumns } from "../forms/columns.js";
import { showErrors } from "../forms/errors.js";
import { changesOf, Field, readAll, restoreChanges } from "../forms/field.js";
import { Form } from "../forms/form.js";
import { Picker } from "../forms/picker.js";
import { showValue } from "../values.js";
import { asRow, expandFor, schema, valueAt } from "./collections.js";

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
  withId: async (collection, id) => collection.choiceOf(await collection.get(id)),
};

// A `record` without an id gives a new one's first values. `onSaved` gets the stored record.
export function editRecord(collection, record, onSaved) {
  new RecordDialog(collection, record, onSaved).open();
}

class RecordDialog extends Form {
  // It is part of the draft, so however often Save is pressed there is one new record.
  #newId = newId();

  constructor(collection, record, onSaved) {
    super();
    Object.assign(this, { collection, onSaved, row: asRow(collection, record) });
    this.draft = draftOf(`${collection.name}/${record.id ?? new URLSearchParams(record)}`);
    for (const column of formColumns(collection, this.row)) {
      const { relation, title, multiple } = column;
      const target = schema.collections.get(relation);
      this.addField(column, this.row, {
        picker: target && new Picker(target, { title, multiple, choices: CHOICES }),
        currency: column.money && new StoredCurrency(collection, column, this.row, this),
      });
    }
    // A password is never part of the draft.
    this.all = [...this.fields, ...(collection.type === "auth" ? [passwordField(record)] : [])];
  }

  open() {
    this.all[0]?.input.control.setAttribute("autofocus", "");
    const content = this.all.map((field) => field.element);
    this.draw({ action: "Save", content, cancel: closeButton("Cancel") });
    const kept = this.draft.get();
    if (kept) {
      restoreChanges(this.fields, kept.changes);
      this.#newId = kept.id;
      if (this.row.id) this.#merge(this.row);
      this.showDraftNotice();
    }
    this.changed();
    const title = `${this.row.id ? "Edit in" : "Add to"} ${this.collection.title}`;
    this.dialog = openDialog(title, this.element);
  }

  changed() {
    const changes = changesOf(this.fields);
    this.storeDraft(changes && { changes, id: this.#newId });
  }

  discard() {
    for (const field of this.fields) field.rebase(this.row);
    this.#newId = newId();
  }

  // Takes in a newer row. Where both sides changed a field, the person decides.
  #merge(row) {
    this.row = row;
    for (const field of this.fields.filter((each) => each.isBehind(row) && !each.merge(row))) {
      const theirs = showValue({ table: this.collection, column: field.column, row, labels: {} });
      field.showConflict(row, "An earlier save", theirs);
    }
  }

  async save() {
    try {
      await this.updateCurrencies();
      const saved = await this.#write();
      this.draft.clear();
      this.dialog.close();
      toast("Saved");
      this.onSaved(saved);
    } catch (error) {
      await this.#explain(error);
    }
  }

  #write() {
    const { collection, row } = this;
    const read = readAll(this.all);
    const sent = this.all.filter((field) => this.#isSent(field, read[field.name]));
    const values = Object.fromEntries(sent.map(({ name }) => [name, read[name]]));
    if (values.password) values.passwordConfirm = values.password;
    const write = (method, more) =>
      call(method, collection.path(row.id), recordBody({ ...values, ...more }, this.uploads));
    if (row.id) return write("PATCH", { expected_revision: row.revision });
    return write("POST", { id: this.#newId }).catch(async (error) => {
      if (!error.fields?.id || (await this.#stored())) throw error;
      return write("POST"); // Its ids have another format.
    });
  }

  #isSent(field, value) {
    // A new record gets each box as it is shown, whatever the app's default.
    return this.row.id ? field.differsFrom(this.row, value) : !isBlank(value);
  }

  async #stored() {
    const [record] = await this.collection.withIds([this.row.id ?? this.#newId]).catch(() => []);
    return record;
  }

  // The record may have changed meanwhile, or been made by a save whose answer was lost.
  async #explain(error) {
    const mayBeBehind = this.row.id ? error.status === 409 : "status" in error;
    const record = mayBeBehind && (await this.#stored());
    if (!record || (this.row.id && record.revision === this.row.revision)) {
      return showErrors(error, this.all, this.problem);
    }
    const news = this.row.id ? "Not saved yet. It changed meanwhile" : "It was created already";
    this.#merge(asRow(this.collection, record));
    this.changed();
    this.showWarning(`${news}. Check the fields, then save again.`);
  }
}

// Finds a picked record's currency through the record API.
class StoredCurrency extends Currency {
  async lookUp(id) {
    const target = schema.collections.get(this.table.column(this.source).relation);
    return valueAt(await target.get(id, expandFor([this.path])), this.path);
  }
}

function passwordField(record) {
  const help = record.id ? "Leave it empty to keep the present one." : "";
  const column = { name: "password", title: "New password", required: !record.id, help };
  const field = new Field(column, {});
  Object.assign(field.input.control, { type: "password", autocomplete: "new-password" });
  return field;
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

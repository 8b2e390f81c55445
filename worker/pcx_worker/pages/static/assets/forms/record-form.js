// The form that creates or edits a record. The server validates.
//
// What is typed is a draft until it is saved. A new record's id is part of the draft, so however
// often Create is pressed there is one record. An edit names the values that it began from, so it
// cannot overwrite another's: those are merged in, and the person decides where both changed a field.

import { apiPath, call, createOnce, newId, recordBody } from "../api.js";
import { catalog, isBlank, LABEL, loadLabels, loadRecord } from "../catalog.js";
import { closeButton, openDialog } from "../dialog.js";
import { fill, h, notice, toast } from "../dom.js";
import { draftOf } from "../drafts.js";
import { href } from "../routes.js";
import { showValue } from "../values.js";
import { Currency, defaultRow, formColumns, imposedValues, lastCurrencies } from "./columns.js";
import { mergeInto } from "./conflicts.js";
import { showErrors } from "./errors.js";
import { changesOf, Field, readAll, readFilled, refusal, restoreChanges, same } from "./field.js";
import { Form } from "./form.js";

// Some apps take values that are no column, such as a notification's references.
const OTHER_VALUES = {
  name: "other values",
  title: "Other values",
  field: "json",
  description: 'What the app takes beyond the fields above, as a JSON object: {"name": "value"}',
};
const MERGE_TRIES = 3;

export class RecordForm extends Form {
  // `row` is the stored record, or null for a new one with the values of `preset`.
  // `onSaved(id, message)` is called when nothing is left to save, and `onStored(id)` when the
  // form stays open but becomes that of another record.
  static async open(table, row, { preset = {}, cancel, onSaved, onStored }) {
    const form = Object.assign(new RecordForm(), { table, row, preset, onSaved, onStored });
    await form.#build(cancel);
    await form.#restoreDraft();
    return form;
  }

  #newId = newId();
  // What the fields held at the first Create that got no clear answer.
  #tried;

  get draft() {
    return draftOf(`${this.table.name}/${this.row?.id ?? new URLSearchParams(this.preset)}`);
  }

  async #build(cancel) {
    const { table, row } = this;
    const columns = formColumns(table, row);
    const fixed = columns.filter(({ name }) => row && table.conventions.immutable?.includes(name));
    const start = row ?? {
      ...(await lastCurrencies(table, columns)),
      ...defaultRow(columns),
      ...this.preset,
    };
    const labels = await loadLabels(fixed, [start]);
    for (const column of columns.filter((each) => !fixed.includes(each))) {
      const currency = column.money && new Currency(table, column, start, this);
      this.addField(column, start, { currency, create: createInDialog });
    }
    const first = this.fields.find((field) => row || !(field.name in this.preset));
    first?.input.control.setAttribute("autofocus", "");
    this.other = new Field(OTHER_VALUES, {});
    this.all = [...this.fields, this.other];
    const shown = (column) =>
      this.field(column.name)?.element ??
      h(
        "div",
        { class: "field fixed" },
        h("strong", {}, column.title),
        h("div", {}, showValue({ table, column, row, labels })),
      );
    this.more = h("details", { class: "wide" }, h("summary", {}, "More"), this.other.element);
    const content = [columns.map(shown), this.more];
    this.draw({ action: row ? "Save" : "Create", content, cancel });
  }

  #states() {
    return Object.fromEntries(this.all.map((field) => [field.name, field.input.state()]));
  }

  changed() {
    const changes = changesOf(this.all);
    this.storeDraft((changes || this.#tried) && { changes, id: this.#newId, tried: this.#tried });
  }

  async #restoreDraft() {
    const draft = this.draft.get();
    if (draft) {
      restoreChanges(this.all, draft.changes);
      // Until it is sent, the same draft in two tabs may become two records.
      if (draft.tried) [this.#newId, this.#tried] = [draft.id, draft.tried];
      this.more.open = this.other.isChanged;
      const made = !this.row && this.#tried && (await loadRecord(this.table, draft.id));
      const news = this.row ? await mergeInto(this.fields, this.table, this.row) : "";
      if (made && same(this.#states(), this.#tried)) {
        this.discard();
        this.changed();
        fill(this.problem, notice("info", "Your last one was created: ", this.#linkTo(made)));
      } else if (this.all.some((field) => field.isChanged)) {
        this.showDraftNotice(news);
      } else this.draft.clear();
    }
    await this.updateCurrencies();
  }

  discard() {
    for (const field of this.all) {
      if (this.row) field.rebase(this.row);
      else field.input.show(field.base);
    }
    [this.#newId, this.#tried] = [newId(), undefined];
  }

  #linkTo(row) {
    return h("a", { href: href([this.table.name, row.id]) }, row[LABEL]);
  }

  async save() {
    try {
      await this.updateCurrencies();
      await this.#upload();
      await (this.row ? this.#update() : this.#create());
    } catch (error) {
      showErrors(error, this.all, this.problem);
      if (this.element.isConnected) return;
      toast(`Not saved: your ${this.table.singular}. Its draft is kept.`);
    }
  }

  // An upload cannot be taken back, so it waits until the rest of the form is filled in.
  async #upload() {
    const waiting = this.fields.filter((field) => field.input.hasUpload?.());
    if (waiting.length) readFilled(this.all.filter((field) => !waiting.includes(field)));
    for (const { name, input } of waiting) {
      await input.upload().catch((error) => {
        throw "status" in error ? error : refusal({ [name]: error });
      });
    }
  }

  // The values of those fields that `isSent` chooses, and all new files.
  #body(isSent) {
    const { [this.other.name]: other, ...read } = readAll(this.all);
    if (typeof other !== "object" || Array.isArray(other)) {
      throw refusal({ [this.other.name]: { message: "Must be a JSON object." } });
    }
    const sent = this.fields.filter((field) => isSent(field, read[field.name]));
    const values = Object.fromEntries(sent.map(({ name }) => [name, read[name]]));
    return [{ ...values, ...other }, this.uploads];
  }

  async #create() {
    const [values, uploads] = this.#body(({ column }, v) => column.hasDefault || !isBlank(v));
    const [sent, earlier] = [this.#states(), this.#tried];
    this.#tried ??= sent;
    this.changed();
    try {
      const { name } = this.table;
      const unshown = Object.entries(this.preset).filter(([key]) => !(key in sent));
      const body = { ...imposedValues(this.table), ...Object.fromEntries(unshown), ...values };
      const { id, existed } = await createOnce(name, this.#newId, body, uploads);
      await this.#finish(id, existed ? this.#tried : sent, "Created");
    } catch (error) {
      if (error.status >= 400 && error.status < 500 && this.element.isConnected) {
        this.#tried = earlier;
        this.changed();
      }
      throw error;
    }
  }

  async #update() {
    const { table } = this;
    const path = apiPath("collections", table.name, "records", this.row.id);
    let news = "";
    for (let attempt = 1; ; attempt += 1) {
      const [values, uploads] = this.#body((field, value) => field.differsFrom(this.row, value));
      const sent = this.#states();
      try {
        if (uploads.length || Object.keys(values).length) {
          await call("PATCH", path, recordBody({ ...values, ...this.#expectations() }, uploads));
        }
      } catch (error) {
        const canMerge = error.status === 409 && this.element.isConnected;
        const row = canMerge && (await loadRecord(table, this.row.id));
        if (!row || same(row, this.row) || attempt === MERGE_TRIES) throw error;
        const priced = this.fields.filter(({ column }) => column.money || column.isCurrency);
        const bothPriced = priced.some((f) => f.isChanged) && priced.some((f) => f.isBehind(row));
        news = `${news} ${await mergeInto(this.fields, table, row)}`.trim();
        this.row = row;
        this.changed();
        if (!this.undecided && !(bothPriced && priced.some((field) => field.isChanged))) continue;
        const advice = this.undecided ? "Choose which to keep" : "Check the amount";
        return this.showWarning(`Not saved yet. ${news} ${advice}, then save again.`);
      }
      return this.#finish(this.row.id, sent, news ? `Saved. Meanwhile: ${news}` : "Saved");
    }
  }

  #expectations() {
    const { table, row } = this;
    const isAccount = table.name === catalog.account.collectionName;
    const names = this.fields.map(({ name }) => name).filter((n) => !(isAccount && n === "email"));
    const values = Object.fromEntries(names.map((name) => [name, row[name]]));
    return { "@expected": values, expected_revision: row.revision };
  }

  // The record now holds `sent`. What was typed since stays, as an edit of that record.
  async #finish(id, sent, message) {
    const isLater = (name, typed) => !same(typed, sent[name]);
    const later = () => this.all.filter((field) => isLater(field.name, field.input.state()));
    const row = this.element.isConnected && later().length && (await loadRecord(this.table, id));
    if (!row) {
      // The form may have been opened again meanwhile, and typed in.
      const kept = Object.entries(this.draft.get()?.changes ?? {});
      if (!kept.some(([name, { typed }]) => isLater(name, typed))) this.draft.clear();
      return this.onSaved(id, message);
    }
    const typedSince = later();
    const another = !this.row && this.#anotherButton();
    this.draft.clear();
    [this.row, this.#tried] = [row, undefined];
    for (const field of this.all) field.rebase(row, { keepTyped: typedSince.includes(field) });
    this.changed();
    this.onStored?.(id);
    fill(this.button, "Save");
    const rest = ". What you changed since is not saved yet.";
    fill(
      this.problem,
      notice("info", h("p", {}, `${message}: `, this.#linkTo(row), rest), another),
    );
  }

  // The later text may have been meant for a second record.
  #anotherButton() {
    const onclick = () => {
      this.draft.clear();
      const start = { ...defaultRow(this.fields.map((field) => field.column)), ...this.preset };
      for (const field of this.all) field.rebase(start, { keepTyped: true });
      [this.row, this.#newId] = [null, newId()];
      fill(this.button, "Create");
      fill(this.problem);
      this.onStored?.(null);
      this.submit();
    };
    return h("button", { type: "button", onclick }, "Create it as another one");
  }
}

// Makes a record without leaving the form that needs it. Gives its id, or nothing.
export async function createInDialog(table, text) {
  const cancel = closeButton("Cancel");
  const form = await RecordForm.open(table, null, { cancel, onSaved: (id) => dialog.close(id) });
  const named = form.field(table.label?.name);
  if (text && named && !named.isChanged) named.input.show(text);
  const dialog = openDialog(`New ${table.singular}`, form.element);
  await new Promise((resolve) => dialog.addEventListener("close", resolve));
  return dialog.returnValue;
}

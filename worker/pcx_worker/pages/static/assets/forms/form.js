// What every form does: it has its buttons and status, keeps a draft, and saves once at a time.

import { fill, h, notice } from "../dom.js";
import { whileSaving } from "../progress.js";
import { bringUp } from "./errors.js";
import { Field } from "./field.js";

// A subclass has a `draft`, and the methods `changed()`, `discard()` and `save()`.
export class Form {
  fields = [];
  problem = h("div", { tabindex: -1 });
  button = h("button", { class: "primary" });
  #status = h("span", { class: "muted", role: "status" });
  #currencies = [];

  // A brief form has one column, and its buttons where a question has them.
  draw({ action, content, cancel, isBrief = false }) {
    const onsubmit = (event) => {
      event.preventDefault();
      this.submit();
    };
    const onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onsubmit(event);
    };
    const onchange = () => this.changed();
    const events = { onsubmit, onkeydown, oninput: onchange, onchange };
    const buttons = [fill(this.button, action), cancel, this.#status];
    this.element = h(
      "form",
      { class: isBrief ? "stack" : "card padded record-form", novalidate: true, ...events },
      this.problem,
      content,
      h("div", { class: "actions" }, isBrief ? buttons.reverse() : buttons),
    );
  }

  // `currency` is the Currency of an amount. `context` is as for `inputFor`.
  addField(column, row, { currency, ...context }) {
    if (currency) this.#currencies.push(currency);
    this.fields.push(new Field(column, row, { ...context, currency: () => currency.code }));
  }

  field(name) {
    return this.fields.find((field) => field.name === name);
  }

  // The present value of a column, if the form has that field.
  typedValue(name) {
    const field = this.field(name);
    return field?.column.relation ? field.input.state()[0] : field?.input.read();
  }

  // The new files, as `recordBody` takes them.
  get uploads() {
    return this.fields.flatMap(({ name, input }) =>
      (input.uploads?.() ?? []).map((f) => [name, f]),
    );
  }

  // The first field in which the person has yet to choose between two edits.
  get undecided() {
    return this.fields.find((field) => field.isInConflict);
  }

  async updateCurrencies() {
    for (const currency of this.#currencies) await currency.update();
    for (const field of this.fields) field.input.refresh?.();
  }

  // Without a value, it removes the draft.
  storeDraft(value) {
    if (!value) this.draft.clear();
    else if (!this.draft.set(value)) {
      fill(this.#status, "The browser has no room for a draft. Save before you leave.");
    }
    this.updateCurrencies().catch(() => {}); // The save looks them up again.
  }

  showDraftNotice(news) {
    const onclick = () => {
      this.discard();
      fill(this.problem);
      this.changed();
    };
    const text = h("p", {}, "This is your unsaved draft. ", news && `Meanwhile: ${news}`);
    const discard = h("button", { type: "button", onclick }, "Discard the draft");
    fill(this.problem, notice("info", text, discard));
  }

  // Says why the save stopped, and leads to what needs a decision.
  showWarning(text) {
    fill(this.problem, notice("warning", text));
    bringUp(this.undecided?.conflict ?? this.problem);
  }

  submit() {
    if (this.undecided) bringUp(this.undecided.conflict);
    else whileSaving(this.button, this.#status, () => this.save());
  }
}

// Picks one record or several, from a list that narrows as you type.

import { debounce, fill, h, icon } from "../dom.js";
import {
  CHOICES_LISTED,
  choiceWithAddress,
  choiceWithId,
  findChoices,
  isAddress,
} from "./choices.js";

let pickers = 0;

export class Picker {
  #chosen = [];
  #options = [];
  #active = -1;
  #turn = 0;
  #askedFor = null;
  #listedFor = null;

  // `condition()` gives SQL for the rows on offer. `create(text)` makes a record and gives its id.
  // `addresses` is "any" or "account", if an email address may stand for an account.
  // `choices` reads the records in place of SQL.
  constructor(table, { title, placeholder, multiple, condition, create, addresses, choices }) {
    this.choices = choices ?? { find: findChoices, withId: choiceWithId };
    Object.assign(this, { table, multiple, condition, create, addresses });
    this.placeholder = placeholder ?? (addresses ? "A name or an email address" : "Type to find");
    const id = `picker-${++pickers}`;
    // Enter may have begun this search already, and a second one would cancel its pick.
    const isDue = () => this.#isFocused && this.#askedFor !== this.control.value;
    const searchSoon = debounce(() => isDue() && this.#search(), 150);
    const oninput = () => {
      this.#askedFor = null;
      this.#activate(-1); // The list is that of the earlier text.
      searchSoon();
    };
    this.chips = h("span", { class: "picked", id: `${id}-picked` });
    this.list = h("ul", { id, role: "listbox", "aria-label": "Choices", hidden: true });
    this.list.addEventListener("mousedown", (event) => event.preventDefault());
    this.control = h("input", {
      role: "combobox",
      autocomplete: "off",
      maxlength: 2000,
      "aria-label": title,
      "aria-autocomplete": "list",
      "aria-expanded": "false",
      "aria-controls": id,
      "aria-describedby": this.chips.id,
      oninput,
      onkeydown: (event) => this.#onKey(event),
      onblur: () => this.#onBlur(),
    });
    const onclick = ({ target }) => {
      if (target.closest("button")) return;
      this.control.focus();
      this.#search();
    };
    this.warning = h("p", { class: "field-warning", role: "status" });
    const box = h("div", { class: "picker-box", onclick }, this.chips, this.control);
    this.element = h("div", { class: "picker" }, box, this.list, this.warning);
    this.#draw();
  }

  get ids() {
    return this.#chosen.map((choice) => choice.id);
  }

  // Takes effect at once. The names follow.
  set ids(ids) {
    const known = new Map(this.#chosen.map((choice) => [choice.id, choice]));
    this.#chosen = ids.map((id) => known.get(id) ?? { id, label: "…" });
    this.#draw();
    for (const choice of this.#chosen.filter(({ id }) => !known.has(id))) this.#name(choice);
  }

  // Text that was typed but not picked must not be dropped unseen.
  read() {
    this.#takeAddresses();
    if (this.control.value.trim()) throw new Error("Pick from the list, or clear what you typed.");
    return this.ids;
  }

  async createOne() {
    const id = await this.create(this.control.value.trim());
    this.control.focus();
    if (id) this.add(id);
  }

  add(id) {
    this.control.value = "";
    this.ids = this.multiple ? [...new Set([...this.ids, id])] : [id];
    this.#changed();
  }

  get #isFocused() {
    return document.activeElement === this.control;
  }

  async #name(choice) {
    const { id } = choice;
    const { withId } = this.choices;
    const find = isAddress(id) ? this.addresses === "any" && choiceWithAddress : withId;
    const found = find && (await find(this.table, id).catch(() => null));
    Object.assign(choice, { label: id }, found, { id });
    this.#draw();
  }

  #takeAddresses() {
    const words = this.control.value.match(/[^\s,;<>]+/g) ?? [];
    const fits = this.addresses && (this.multiple || words.length === 1);
    if (!fits || !words.length || !words.every(isAddress)) return false;
    for (const address of words) this.add(address.toLowerCase());
    return true;
  }

  #pick(choice) {
    this.#chosen = [...(this.multiple ? this.#chosen : []), choice];
    this.control.value = "";
    this.#changed();
  }

  #remove(choice) {
    this.#chosen = this.#chosen.filter((other) => other !== choice);
    this.#changed();
    this.control.focus();
  }

  #changed() {
    this.#close();
    this.#draw();
    this.element.dispatchEvent(new Event("change", { bubbles: true }));
  }

  #draw() {
    const chip = (choice) => {
      const remove = { type: "button", class: "quiet", "aria-label": `Remove ${choice.label}` };
      const button = h("button", { ...remove, onclick: () => this.#remove(choice) }, icon("close"));
      return h("span", { class: "pick" }, describe(choice), button);
    };
    fill(this.chips, this.#chosen.map(chip));
    this.control.placeholder = this.#chosen.length ? "" : this.placeholder;
    const unknown = this.#chosen.filter(({ inactive }) => inactive === "no account");
    const addresses = unknown.map(({ id }) => id).join(", ");
    fill(this.warning, addresses && `No account has the address ${addresses}. Check the spelling.`);
  }

  async #search() {
    const text = this.control.value;
    this.#askedFor = text;
    const turn = ++this.#turn;
    const { find } = this.choices;
    const found = await find(this.table, this.condition?.(), text).catch((error) => error);
    if (turn !== this.#turn) return;
    const choices = Array.isArray(found) ? found : [];
    const offered = choices.filter(({ id }) => !this.multiple || !this.ids.includes(id));
    this.#options = offered.map((choice) => option(describe(choice), () => this.#pick(choice)));
    if (this.addresses && isAddress(text.trim())) {
      this.#options.push(option(`Use ${text.trim()}`, () => this.#takeAddresses()));
    }
    const matches = this.#options.length;
    if (this.create && !matches) {
      const title = [icon("plus"), `New ${this.table.singular}…`];
      this.#options.push(option(title, () => this.createOne()));
    }
    const empty = text.trim() ? "Nothing matches" : "Nothing to pick";
    const remark = (words) => h("li", { class: "remark", role: "presentation" }, words);
    fill(
      this.list,
      !matches && remark(found.message ?? empty),
      this.#options,
      choices.length === CHOICES_LISTED && remark("There are more. Type to narrow the list."),
    );
    this.#options.forEach((element, index) => (element.id = `${this.list.id}-${index}`));
    this.list.hidden = false;
    this.control.ariaExpanded = "true";
    this.#listedFor = text;
    this.list.scrollIntoView({ block: "nearest" });
    this.#activate(text.trim() && matches ? 0 : -1);
  }

  #activate(index) {
    this.#active = index;
    this.#options.forEach((element, at) => (element.ariaSelected = String(at === index)));
    this.control.setAttribute("aria-activedescendant", this.#options[index]?.id ?? "");
    this.#options[index]?.scrollIntoView({ block: "nearest" });
  }

  #close() {
    this.#turn += 1;
    this.#listedFor = null;
    this.list.hidden = true;
    this.control.ariaExpanded = "false";
    this.#activate(-1);
  }

  #onBlur() {
    this.#takeAddresses();
    this.#close();
  }

  async #onKey(event) {
    const { key } = event;
    if (event.isComposing) return;
    const isCurrent = this.#listedFor === this.control.value;
    if (key === "Escape" && !this.list.hidden) {
      event.preventDefault();
      this.#close();
    } else if (key === "Backspace" && !this.control.value && this.#chosen.length && !event.repeat) {
      this.#remove(this.#chosen.at(-1));
    } else if (key === "Enter" && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      if (this.#takeAddresses()) return;
      if (isCurrent) return this.#options[this.#active]?.click();
      // Only a choice that the person has seen is picked, unless there is no other.
      await this.#search();
      const isOnly = this.#listedFor === this.control.value && this.#options.length === 1;
      if (isOnly) this.#options[this.#active]?.click();
    } else if (key === "ArrowDown" || key === "ArrowUp") {
      event.preventDefault();
      if (!isCurrent) await this.#search();
      const next = isCurrent ? this.#active + (key === "ArrowDown" ? 1 : -1) : 0;
      this.#activate(Math.max(0, Math.min(next, this.#options.length - 1)));
    }
  }
}

function option(content, onclick) {
  return h("li", { role: "option", onclick }, content);
}

function describe({ label, hint, inactive }) {
  return h(
    "span",
    {},
    label,
    hint && [" ", h("span", { class: "muted" }, hint)],
    inactive && [" ", h("span", { class: "badge warm" }, inactive)],
  );
}

// The reply box at the end of a thread. It is outside what refreshes, so typing is never disturbed.

import { creator } from "../api.js";
import { fill, h, icon, notice } from "../dom.js";
import { draftOf, keepDraft } from "../drafts.js";
import { showErrors } from "../forms/errors.js";
import { Field, readAll } from "../forms/field.js";
import { whileSaving } from "../progress.js";

export class Composer {
  #thread;
  #create;
  #fields = [];
  #parent = "";
  #extras = h("div", { class: "extras" });
  #replying = h("div");
  #problem = h("div", { tabindex: -1 });
  #files = h("input", { type: "file", multiple: true, "aria-label": "Attach files" });

  constructor(thread, onSent) {
    const { table, id, chat } = thread;
    this.#thread = thread;
    this.#create = creator(table.name);
    const name = `${table.name}/${thread.by}/${id}`;
    const title = `Write a ${table.display.singular ?? "reply"}`;
    this.box = h("textarea", { rows: chat ? 1 : 2, "aria-label": title, placeholder: `${title}…` });
    this.clearSent = keepDraft(this.box, name);
    // The draft of an internal note must not come back as that of a public one.
    this.choices = draftOf(`${name}/choices`);
    const send = h("button", { class: "primary" }, "Send");
    const status = h("span", { class: "muted", role: "status" });
    const onsubmit = (event) => {
      event.preventDefault();
      if (this.box.value.trim()) whileSaving(send, status, () => this.#send().then(onSent));
      else if (this.#files.files.length)
        fill(this.#problem, notice("error", "Write a line to go with the file."));
      this.box.focus();
    };
    this.box.onkeydown = (event) => {
      // A phone's keyboard has no Shift+Enter, so there Enter starts a new line.
      const isChat = chat && !event.shiftKey && matchMedia("(pointer: fine)").matches;
      const sends = isChat || event.ctrlKey || event.metaKey;
      if (event.key === "Enter" && sends && !event.isComposing) onsubmit(event);
    };
    this.filed = thread.parts.find(
      (part) => part.table.file && part.table.writes.includes("create"),
    );
    this.element = h(
      "form",
      { class: "composer", hidden: true, novalidate: true, onsubmit },
      this.#problem,
      this.#replying,
      this.box,
      h(
        "div",
        { class: "actions" },
        this.filed && this.#attachButton(),
        this.#extras,
        status,
        send,
      ),
    );
    this.#extras.onchange = () => this.#keepChoices();
  }

  #attachButton() {
    const names = h("span", {}, "Attach");
    this.#files.onchange = () =>
      fill(names, [...this.#files.files].map((file) => file.name).join(", ") || "Attach");
    return h("label", { class: "button small upload" }, icon("clip"), names, this.#files);
  }

  offer({ subject, reply, fields: names }) {
    this.element.hidden = !reply;
    // On a phone, a chat's title has scrolled away by the time one writes.
    if (this.#thread.chat) this.box.placeholder = `Write in ${subject}…`;
    if (String(names) === String(this.#fields.map((field) => field.name))) return;
    const { table } = this.#thread;
    this.#fields = table.named(names).map((column) => new Field({ ...column, help: "" }, {}));
    const kept = this.choices.get() ?? {};
    for (const { name, input } of this.#fields) if (name in kept) input.show(kept[name]);
    fill(
      this.#extras,
      this.#fields.map((field) => field.element),
    );
  }

  #keepChoices() {
    const changed = this.#fields.filter((field) => field.isChanged);
    const states = Object.fromEntries(changed.map(({ name, input }) => [name, input.state()]));
    if (changed.length) this.choices.set(states);
    else this.choices.clear();
  }

  // A reply to a reply goes to the message that began it, and a reply to a note is a note.
  replyTo(row, who) {
    const { parent, text } = this.#thread;
    this.#parent = row[parent] || row.id;
    for (const { column, input } of this.#fields) {
      if (column.field === "bool" && row[column.name]) input.show(true);
    }
    this.#keepChoices();
    const stop = { type: "button", class: "quiet small", "aria-label": "Do not reply to it" };
    const cancel = h("button", { ...stop, onclick: () => this.#stopReplying() }, icon("close"));
    const quote = h("span", {}, `${who}: ${row[text].slice(0, 200)}`);
    fill(this.#replying, h("p", { class: "quote" }, icon("reply"), quote, cancel));
    this.box.focus();
  }

  #stopReplying() {
    this.#parent = "";
    fill(this.#replying);
    this.box.focus();
  }

  async #send() {
    const { id, by, text, parent } = this.#thread;
    const typed = this.box.value;
    let sent;
    try {
      const answering = this.#parent && { [parent]: this.#parent };
      sent = await this.#create({
        ...readAll(this.#fields),
        ...answering,
        [by]: id,
        [text]: typed,
      });
    } catch (error) {
      showErrors(error, this.#fields, this.#problem);
      return;
    }
    fill(this.#problem);
    this.clearSent(typed);
    // A ticked box stays: what follows a note is not made public unasked.
    for (const field of this.#fields) if (field.column.field !== "bool") field.rebase({});
    this.#keepChoices();
    this.#stopReplying();
    await this.#sendFiles(sent.id);
  }

  async #sendFiles(message) {
    for (const file of this.#files.files) {
      const { table, column } = this.filed;
      await creator(table.name)({ [column.name]: message }, [[table.file.name, file]]).catch(
        (error) => {
          const cause = Object.values(error.fields)[0]?.message ?? error.message;
          this.#problem.append(
            notice("error", `The text was sent, but not ${file.name}: ${cause}`),
          );
        },
      );
    }
    this.#files.value = "";
    this.#files.dispatchEvent(new Event("change"));
  }
}

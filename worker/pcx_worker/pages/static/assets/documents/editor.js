// Edits a document's present text beside a preview, and publishes it in one step.

import { newId, quoted } from "../api.js";
import { isEditable, literal, targetOf } from "../catalog.js";
import { debounce, emptyState, fill, h, notice, pageHeader, toast } from "../dom.js";
import { draftOf } from "../drafts.js";
import { findChoices } from "../forms/choices.js";
import { mergeInto, mergeLines } from "../forms/conflicts.js";
import { showErrors } from "../forms/errors.js";
import { changesOf, Field, readAll, readFilled, restoreChanges, same } from "../forms/field.js";
import { Form } from "../forms/form.js";
import { Picker } from "../forms/picker.js";
import { createInDialog } from "../forms/record-form.js";
import { parseMarkdown } from "../markdown.js";
import { href, remember } from "../routes.js";
import { missingRecord } from "../views/record.js";
import { publish } from "./publishing.js";
import { drawText, loadText, targetsIn } from "./text.js";

const NOTE_LENGTH = 200;

export async function editorView(documents, id, params) {
  const { table, spec } = documents;
  const stored = id ? await documents.load(id) : { canEdit: table.writes.includes("create") };
  if (id && !stored.row) return missingRecord(table);
  const back = href(id ? [table.name, id] : [table.name]);
  const header = pageHeader({
    title: `${id ? "Edit" : "New"} ${table.singular}`,
    parent: { title: stored.text?.[spec.title] ?? table.title, href: back },
  });
  if (!stored.canEdit) return [header, emptyState("You may not edit this", "Ask whoever owns it.")];
  const editor = new Editor(documents, stored, await startOf(documents, id, params), back);
  await editor.restoreDraft();
  return [header, editor.element];
}

// A new document begins in the group that the address names, or in the only one there is.
async function startOf({ group }, id, { where, is }) {
  if (id || !group) return {};
  if (where === group.name) return { [where]: is };
  const choices = await findChoices(targetOf(group), group.choices, "");
  return choices.length === 1 ? { [group.name]: choices[0].id } : {};
}

class Editor extends Form {
  // What the markers cite: in the stored text, and those added here.
  #cited = {};
  #added = {};
  #previewSoon = debounce(() => this.#preview(), 300);

  constructor(documents, { row, text }, start, back) {
    super();
    const { table, texts, spec } = documents;
    Object.assign(this, { documents, spec, row, text, id: row?.id ?? newId() });
    const ownColumns = row
      ? []
      : table.columns.filter(
          (column) => isEditable(column) && column.name !== spec.versions.current,
        );
    this.own = ownColumns.map((column) => new Field(column, start, { create: createInDialog }));
    const field = (name, extra) => new Field({ ...texts.column(name), ...extra }, text ?? {});
    this.title = field(spec.title, { help: "" });
    this.body = field(spec.text, { text: "long", help: this.#help() });
    this.written = [this.title, spec.summary && field(spec.summary), this.body].filter(Boolean);
    this.fields = [...this.own, ...this.written];
    this.draft = draftOf(`${table.name}/${row?.id ?? ""}/text`);
    this.shown = h("article", { class: "document" });
    (text ? this.body : this.title).input.control.setAttribute("autofocus", "");
    this.#suggestSlug();
    const above = [this.title, ...this.written.slice(1, -1), ...this.own];
    this.draw({
      action: "Publish",
      content: [
        above.map((each) => each.element),
        h("div", { class: "stack source" }, this.body.element, this.#inserters()),
        h(
          "section",
          { class: "rendered", "aria-label": "Preview" },
          h("strong", {}, "Preview"),
          this.shown,
        ),
      ],
      cancel: h("a", { class: "button", href: back }, "Cancel"),
    });
    this.element.classList.add("document-editor");
  }

  get #group() {
    const { within } = this.spec;
    return this.row?.[within] ?? this.typedValue(within) ?? "";
  }

  #help() {
    const link = this.spec.slug ? ", [[link]]" : "";
    return `Markdown: **bold**, # Heading, - list, | table |${link}`;
  }

  // The slug follows the title until it is typed over.
  #suggestSlug() {
    const slug = this.field(this.spec.slug)?.input;
    let suggested = "";
    this.title.input.control.addEventListener("input", ({ target }) => {
      if (slug?.state() !== suggested) return;
      const words = target.value.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
      slug.show((suggested = (words.match(/[a-z0-9]+/g) ?? []).slice(0, 8).join("-")));
    });
  }

  // Pickers that put a link or a citation at the cursor.
  #inserters() {
    const { table, evidence } = this.documents;
    const { slug, within, versions } = this.spec;
    const inGroup = (target) =>
      target.has(within) ? `${quoted(within)} = ${literal(this.#group)}` : "TRUE";
    const inserter = (title, target, options, textFor) => {
      const picker = new Picker(target, { title, placeholder: title, ...options });
      picker.element.addEventListener("change", async () => {
        const [id] = picker.ids;
        picker.ids = [];
        if (id) this.#insert(await textFor(id));
      });
      return picker.element;
    };
    const linkTo = async (id) => `[[${(await this.documents.load(id)).row[slug]}]]`;
    const published = () => `${inGroup(table)} AND ${quoted(versions.current)} != ''`;
    const cited = evidence && targetOf(evidence);
    const create = cited?.writes.includes("create") && (() => createInDialog(cited));
    return h(
      "div",
      { class: "inserters" },
      slug && inserter(`Link to a ${table.singular}`, table, { condition: published }, linkTo),
      cited &&
        inserter(
          `Cite a ${cited.singular}`,
          cited,
          { condition: () => inGroup(cited), create },
          (id) => this.#cite(id),
        ),
    );
  }

  #cite(id) {
    const all = { ...this.#cited, ...this.#added };
    const known = Object.keys(all).find((marker) => all[marker] === id);
    const marker = known ?? Math.max(0, ...Object.keys(all)) + 1;
    this.#added[marker] = id;
    return `[^${marker}]`;
  }

  #insert(text) {
    const box = this.body.input.control;
    box.setRangeText(text, box.selectionEnd, box.selectionEnd, "end");
    box.focus();
    this.changed();
  }

  changed() {
    const changes = changesOf(this.fields);
    this.storeDraft(changes && { changes, added: this.#added, id: this.id });
    this.#previewSoon();
  }

  async #preview() {
    const typed = this.body.input.state();
    const cited = { ...this.#cited, ...this.#added };
    const content = await loadText(this.documents, typed, this.#group, cited).then(
      (text) => drawText(this.documents, text, { newTab: true }),
      (error) => h("p", { class: "muted" }, `No preview. ${error.message}`),
    );
    if (typed === this.body.input.state()) fill(this.shown, content);
  }

  async restoreDraft() {
    const draft = this.draft.get();
    // A new document's draft is over once a publish has made it, even if its answer was lost.
    const made = draft && !this.row && (await this.documents.load(draft.id)).text;
    if (draft) {
      restoreChanges(this.fields, draft.changes);
      this.#added = draft.added;
      if (!made) this.id = draft.id;
    }
    const news = await this.#catchUp();
    if (made && this.written.every((field) => field.holds(made))) {
      this.discard();
      this.draft.clear();
    }
    if (changesOf(this.fields)) this.showDraftNotice(news);
    await this.#preview();
  }

  discard() {
    for (const field of this.written) field.rebase(this.text ?? {});
    for (const field of this.own) field.input.show(field.base);
    this.#added = {};
  }

  // Takes `this.text` into the fields. Edits of different lines are both kept.
  async #catchUp() {
    const { body, text } = this;
    if (!text) return "";
    this.#cited = await this.documents.cited(text);
    this.#renumber();
    const theirs = body.input.stateOf(text[body.name]);
    const bothChanged = body.isChanged && body.isBehind(text);
    const merged = bothChanged ? mergeLines(body.base, body.input.state(), theirs) : null;
    const news = await mergeInto(this.written, this.documents.texts, text);
    if (merged !== null) {
      body.rebase(text);
      body.input.show(merged);
    }
    return news;
  }

  // A marker added here may since have been given to another citation.
  #renumber() {
    for (const [marker, id] of Object.entries(this.#added)) {
      if ([undefined, id].includes(this.#cited[marker])) continue;
      delete this.#added[marker];
      const { input } = this.body;
      input.show(input.state().replaceAll(`[^${marker}]`, this.#cite(id)));
    }
  }

  async save() {
    const sent = changesOf(this.fields);
    try {
      const hasNews = !this.text || this.written.some((field) => field.isChanged);
      if (hasNews) await this.#publish();
      await this.#finish(sent, hasNews ? "Published" : "Nothing was changed");
    } catch (error) {
      await this.#recover(error, sent);
    }
  }

  async #publish() {
    const { documents, spec } = this;
    readFilled(this.fields);
    const [values, own] = [readAll(this.written), readAll(this.own)];
    const [tokens] = await parseMarkdown([values[spec.text]]);
    const known = { ...this.#cited, ...this.#added };
    // A text that was too long to parse still keeps its citations.
    const isPlain = tokens[0]?.type === "plain";
    const used = new Set(targetsIn(tokens, "citation").map(Number));
    const isUsed = (n) => (isPlain ? values[spec.text].includes(`[^${n}]`) : used.has(Number(n)));
    await publish(documents, {
      id: this.id,
      own: !this.row && own,
      group: this.#group,
      base: this.text,
      values,
      cited: Object.fromEntries(Object.entries(known).filter(([marker]) => isUsed(marker))),
      note: `${this.text ? "Edit" : "Add"} ${[...values[spec.title]].slice(0, NOTE_LENGTH).join("")}`,
    });
  }

  async #finish(sent, message = "Published") {
    const hasLater = !same(this.draft.get()?.changes ?? sent, sent);
    toast(message);
    if (!hasLater) this.draft.clear();
    if (!this.element.isConnected) return;
    if (!hasLater) return location.replace(href([this.documents.table.name, this.id]));
    this.#adopt(await this.documents.load(this.id));
    for (const field of this.written) field.rebase(this.text, { keepTyped: true });
    this.changed();
    fill(this.problem, notice("info", "Published. What you changed since is not published yet."));
  }

  #adopt({ row, text }) {
    Object.assign(this, { row, text, fields: this.written });
    for (const field of this.own.splice(0)) field.element.remove();
    this.draft.clear();
    this.draft = draftOf(`${this.documents.table.name}/${this.id}/text`);
    remember(href([this.documents.table.name, this.id, "edit"]));
  }

  // The text may have moved on: by someone else's edit, or by this one, whose answer was lost.
  async #recover(error, sent) {
    const latest = "status" in error ? await this.documents.load(this.id).catch(() => ({})) : {};
    if (latest.row && !this.row && !latest.text) this.row = latest.row;
    if (!latest.text || latest.text.id === this.text?.id) return this.#showFailure(error);
    if (this.written.every((field) => field.holds(latest.text))) return this.#finish(sent);
    if (this.element.isConnected) this.#adopt(latest);
    else return this.#showFailure(error);
    const news = await this.#catchUp();
    this.changed();
    const advice = this.undecided
      ? "Choose which to keep"
      : "Both edits are in the text now. Check it";
    this.showWarning(`Not published yet. ${news} ${advice}, then publish again.`);
  }

  // A refusal to publish is about the text, although the server puts it at the release's field.
  #showFailure(error) {
    const published = this.spec.versions.release?.set ?? {};
    const at = ([name, cause]) => [name in published ? this.body.name : name, cause];
    error.fields = Object.fromEntries(Object.entries(error.fields ?? {}).map(at));
    showErrors(error, this.fields, this.problem);
    if (!this.element.isConnected) toast("Not published. Your draft is kept.");
  }
}

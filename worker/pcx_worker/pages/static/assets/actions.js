// The buttons of pages.json. Each one writes the record, or a record that points at it.

import { apiPath, call, creator, quoted } from "./api.js";
import { catalog, declaredSql, declaredValue, LABEL, loadRecord, truthSql } from "./catalog.js";
import { closeButton, openDialog } from "./dialog.js";
import { h, toast } from "./dom.js";
import { draftOf } from "./drafts.js";
import { mergeInto } from "./forms/conflicts.js";
import { showErrors } from "./forms/errors.js";
import { changesOf, Field, readAll, restoreChanges } from "./forms/field.js";
import { Form } from "./forms/form.js";
import { refreshRegions } from "./live.js";
import { whileSaving } from "./progress.js";
import { rightsOf } from "./rights.js";

const CHANGED = "Someone changed this meanwhile, so nothing was saved. Look at it, and try again.";

const actionKey = (index) => `action ${index}`;
const writtenBy = (action, table) => catalog.tables.get(action.table) ?? table;

// The entries of a select list that `actionsOn` needs: for each action that applies to the row,
// the id and revision of the record that it writes.
export function actionColumnsSql(table) {
  return (table.display.actions ?? []).map((action, index) => {
    const written = writtenBy(action, table);
    let target = `json_array(id, ${written.has("revision") ? "revision" : "NULL"})`;
    if (action.table) {
      // The inner select keeps its table's name, which may be the outer one's, to itself.
      const rows = `SELECT ${target} AS "its target", ${quoted(action.by)} AS "its owner"
                    FROM ${written.sql} WHERE ${declaredSql(action.where ?? "TRUE")}`;
      const existing = `(SELECT "its target" FROM (${rows}) WHERE "its owner" = ${table.sql}.id)`;
      target = action.create ? "'[]'" : existing;
    }
    return `iif(${truthSql(action.when)}, ${target}, NULL) AS ${quoted(actionKey(index))}`;
  });
}

// The actions that the account is offered on a row, each with its `target`.
export function actionsOn(table, row) {
  return (table.display.actions ?? []).flatMap((action, index) => {
    const target = row[actionKey(index)];
    const allowed = action.table
      ? writtenBy(action, table).writes.includes(action.create ? "create" : "update")
      : rightsOf(row).act;
    return target && allowed ? [{ ...action, target: JSON.parse(target) }] : [];
  });
}

// An action that no file declares, such as a card's move.
export function updateOf(row, action) {
  return { ...action, target: [row.id, row.revision] };
}

export function actionButton(table, row, action, style = action.style) {
  const attributes = { type: "button", class: style, "data-key": `${action.title} ${row.id}` };
  const button = h("button", attributes, action.title);
  button.onclick = () => whileSaving(button, h("span"), () => runAction(table, row, action));
  return button;
}

// Asks first if the action needs values, or is marked as a danger.
export async function runAction(table, row, action) {
  const write = writer(table, row, action);
  try {
    if (action.ask || action.style === "danger") return await ask(table, row, action, write);
    await write({});
  } catch (error) {
    if (!action.onOpen) toast(error.message);
  }
}

function writer(table, row, { set = {}, by, create, target: [id, revision], ...action }) {
  const written = writtenBy(action, table);
  const values = Object.fromEntries(
    Object.entries(set).map(([name, value]) => [name, declaredValue(written.column(name), value)]),
  );
  const add = creator(written.name);
  const path = apiPath("collections", written.name, "records", id);
  // The revision is the one on show, so that nobody approves what they have not seen.
  const expected = revision == null ? {} : { expected_revision: revision };
  return async (answers) => {
    try {
      if (create) await add({ ...values, ...answers, [by]: row.id });
      else await call("PATCH", path, { ...values, ...answers, ...expected });
    } catch (error) {
      throw error.status === 409 && !create ? new Error(CHANGED) : error;
    } finally {
      refreshRegions();
    }
  };
}

async function ask(table, row, action, write) {
  const written = writtenBy(action, table);
  const [id] = action.target;
  const stored = (id && action.ask && (await loadRecord(written, id))) || {};
  const form = new ActionForm(written, stored, action, write);
  await form.restoreDraft(`${table.name}/${row.id}/${action.title}`);
  const subject = row[LABEL] && h("p", { class: "muted subject" }, row[LABEL]);
  openDialog(action.title, subject, form.element);
}

// Asks for an action's values. If the record has changed, they are kept for the next try.
class ActionForm extends Form {
  constructor(table, stored, action, write) {
    super();
    Object.assign(this, { table, stored, write, proposed: action.set ?? {} });
    this.start = { ...stored };
    for (const column of table.named(action.ask ?? [])) {
      const { name } = column;
      this.start[name] = declaredValue(column, this.proposed[name]) ?? stored[name];
      this.fields.push(new Field(column, this.start));
    }
    const content = this.fields.map((field) => field.element);
    const cancel = closeButton("Cancel");
    this.draw({ action: action.confirm ?? action.title, content, cancel, isBrief: true });
    if (action.style) this.button.className = action.style;
  }

  async restoreDraft(name) {
    this.draft = draftOf(name);
    restoreChanges(this.fields, this.draft.get());
    if (!changesOf(this.fields)) return;
    const edited = this.fields.filter((field) => !(field.name in this.proposed));
    this.showDraftNotice(await mergeInto(edited, this.table, this.stored));
  }

  changed() {
    this.storeDraft(changesOf(this.fields));
  }

  discard() {
    for (const field of this.fields) field.rebase(this.start);
  }

  async save() {
    try {
      await this.write(readAll(this.fields));
      this.draft.clear();
      this.element.closest("dialog").close();
    } catch (error) {
      showErrors(error, this.fields, this.problem);
    }
  }
}

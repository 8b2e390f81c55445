// The inputs that take files: a file field, and a relation to a table of files.

import { createOnce, newId } from "../api.js";
import { isEditable, loadRecord, valuesOf } from "../catalog.js";
import { fill, h, icon } from "../dom.js";
import { previewChosen, previewStored } from "../files.js";

// A draft can hold only a file's description. The file itself lasts until the page is reloaded.
const chosenFiles = new Map();

function fileChooser({ multiple, label }) {
  let chosen = [];
  const control = h("input", { type: "file", multiple: Boolean(multiple), "aria-label": label });
  const list = h("div", { class: "chosen-files" });
  function drawOne(entry) {
    const file = chosenFiles.get(entry.id);
    if (!file) return h("p", { class: "field-warning" }, `Choose ${entry.name} again.`);
    const onclick = () => change(chosen.filter((other) => other !== entry));
    const remove = { type: "button", class: "quiet", "aria-label": `Remove ${file.name}`, onclick };
    const chip = h("span", { class: "pick" }, file.name, h("button", remove, icon("close")));
    return [chip, previewChosen(file)];
  }
  function set(entries) {
    chosen = entries;
    fill(list, chosen.map(drawOne));
  }
  function change(entries) {
    set(entries);
    list.dispatchEvent(new Event("change", { bubbles: true }));
  }
  control.addEventListener("change", () => {
    const added = [...control.files].map((file) => {
      const id = newId();
      chosenFiles.set(id, file);
      return { id, name: file.name };
    });
    control.value = "";
    if (added.length) change(multiple ? [...present(), ...added] : added);
  });
  const present = () => chosen.filter(({ id }) => chosenFiles.has(id));
  const title = multiple ? "Choose files" : "Choose a file";
  const button = h("label", { class: "button upload" }, icon("plus"), title, control);
  return { control, button, list, set, state: () => chosen, present };
}

// `read` gives the stored files to keep, and `uploads` the new ones.
export function fileInput(column) {
  const chooser = fileChooser(column);
  const stored = h("div", { class: "choices" });
  const boxes = () => [...stored.querySelectorAll("input")];
  const kept = () => boxes().flatMap((box) => (box.checked ? [box.value] : []));
  const uploads = () => chooser.present().map(({ id }) => chosenFiles.get(id));
  const keep = (value, checked) =>
    h("label", { class: "choice" }, h("input", { type: "checkbox", value, checked }), value);
  return {
    element: h("div", { class: "files" }, stored, chooser.button, chooser.list),
    control: chooser.control,
    wide: true,
    stateOf(value) {
      const names = valuesOf(column, value);
      return { names, kept: names, chosen: [] };
    },
    state: () => ({
      names: boxes().map((box) => box.value),
      kept: kept(),
      chosen: chooser.state(),
    }),
    show({ names, kept, chosen }) {
      fill(
        stored,
        names.map((name) => keep(name, kept.includes(name))),
      );
      chooser.set(chosen);
    },
    read: () => (!column.multiple && uploads().length ? [] : kept()),
    uploads,
  };
}

// Whether a file and its name are all that a record of this table needs.
export function takesUploads(table) {
  const needed = table.columns.filter((column) => column.required && isEditable(column));
  const suffices = needed.every((column) => column === table.file || column === table.label);
  return Boolean(table.file?.required) && suffices && table.writes.includes("create");
}

// Adds an upload to the input of a relation. `upload` stores the file, just before the save.
export function withUpload(input, picker, title) {
  const { table } = picker;
  const chooser = fileChooser({ label: `Upload a file as ${title.toLowerCase()}` });
  const stored = h("div");
  let previewed;
  async function previewPicked() {
    const [id] = picker.ids;
    if (id === previewed) return;
    previewed = id;
    const row = id && (await loadRecord(table, id).catch(() => null));
    if (id === previewed) fill(stored, row && previewStored(table, id, row[table.file.name]));
  }
  picker.element.addEventListener("change", () => {
    if (picker.ids.length) chooser.set([]);
    previewPicked();
  });
  chooser.list.addEventListener("change", () => {
    picker.ids = [];
    previewPicked();
  });
  async function upload() {
    const [entry] = chooser.present();
    const values = table.label ? { [table.label.name]: entry.name } : {};
    const uploads = [[table.file.name, chosenFiles.get(entry.id)]];
    const { id } = await createOnce(table.name, entry.id, values, uploads).catch((error) => {
      const [cause] = Object.values(error.fields);
      const isTwin = cause?.code === "validation_not_unique";
      if (isTwin) throw new Error("This file has been uploaded before. Pick it from the list.");
      throw cause ? new Error(cause.message) : error;
    });
    picker.add(id);
  }
  const row = h("div", { class: "pick-or-upload" }, chooser.button, input.element);
  return {
    ...input,
    element: h("div", { class: "files" }, row, chooser.list, stored),
    wide: true,
    stateOf: (value) => ({ ids: input.stateOf(value), chosen: [] }),
    state: () => ({ ids: input.state(), chosen: chooser.state() }),
    show({ ids, chosen }) {
      input.show(ids);
      chooser.set(chosen);
      previewPicked();
    },
    hasUpload: () => chooser.present().length > 0,
    upload,
  };
}

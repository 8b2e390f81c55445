// Shows why a save failed: each cause once, at its field, in the words that the form uses.

import { humanize } from "../catalog.js";
import { fill, h, notice } from "../dom.js";

const LIMITS = /^validation_(min|max)_/;

// `problem` is the element for what belongs to no field.
export function showErrors(error, fields, problem) {
  const causes = new Map(Object.entries(error.fields ?? {}));
  const clashing = fields.filter(({ name }) => causes.get(name)?.code === "validation_not_unique");
  const isRefusal = [400, 403].includes(error.status);
  for (const field of fields) {
    const cause = causes.get(field.name);
    causes.delete(field.name);
    // A hook can refuse before the server has looked for blank fields.
    // What it says of an empty list of ids is meant for the API's callers.
    const isNeeded = field.column.required || (field.column.pick && cause);
    if (isRefusal && isNeeded && isEmpty(field)) field.showError("Cannot be blank.");
    else if (clashing.includes(field)) field.showError(field === clashing[0] && taken(clashing));
    else field.showError(cause && reword(cause, field, fields));
  }
  const marked = fields.find((field) => field.error.textContent);
  const others = [...causes]
    .filter(([, cause]) => !(clashing.length && cause.code === "validation_not_unique"))
    .map(([name, { message = "Invalid value." }]) =>
      message === error.message ? message : `${humanize(name)}: ${message}`,
    );
  const lines = marked || others.length ? others : [summary(error)];
  const paragraphs = lines.map((line) => h("p", {}, line));
  fill(problem, lines.length > 0 && notice("error", paragraphs));
  bringUp(marked?.input.control ?? problem);
}

export function bringUp(element) {
  element.closest("details")?.setAttribute("open", "");
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: "center" });
}

function isEmpty({ input }) {
  return ['""', "[]"].includes(JSON.stringify(input.state()));
}

function taken(clashing) {
  const titles = clashing.map(({ column }) => column.title.toLowerCase());
  return `Another record has the same ${new Intl.ListFormat("en").format(titles)}.`;
}

function reword({ code, message = "Invalid value.", params }, field, fields) {
  const { format } = field.input;
  const isAmount = (digits) => format && (LIMITS.test(code) || Number(digits) === params?.amount);
  const titleOf = (name) => fields.find((other) => other.name === name)?.column.title;
  const text = message
    .replace(/^The field \w+ /, "This ")
    .replace(/\b[a-z]+(_[a-z]+)+\b/g, (name) => (titleOf(name) ? `“${titleOf(name)}”` : name))
    .replace(/-?\d+(\.\d+)?(e\+\d+)?/g, (n) => (isAmount(n) ? format(Number(n)) : n));
  return /[.?]$/.test(text) ? text : `${text}.`;
}

// An API rule refuses with no cause: a create with a bare 400, an update as if the record were gone.
function summary({ status, message }) {
  if (status === 0 || status === 502 || status === 504) {
    return "No answer came from the server. Your text is kept: try again. Nothing is saved twice.";
  }
  if (status === 503) return `Not saved. ${message} Your text is kept: try again later.`;
  if (status === 404) return "Not saved. Your account may not change this record, or it is gone.";
  if (!/^Failed to (create|update) record\.$/.test(message)) return message;
  return "Not saved. The app's rules may not let your account do this.";
}

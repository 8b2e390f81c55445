// Publishes a new version of a document, as one batch of ordinary record writes.

import { ApiError, apiPath, call, keepDigits, newId } from "../api.js";
import { catalog, isEditable, targetOf } from "../catalog.js";

// What a batch takes unless the app says otherwise.
const BATCH_SIZE = 50;

// `own` has the values of a new document, `values` those of the text, and `cited` what each marker
// cites. `base` is the version that was edited.
export async function publish(documents, { id, own, group, base, values, cited, note }) {
  const { table, texts, spec } = documents;
  const { versions, citations, within } = spec;
  const release = versions.release;
  const releases = release && targetOf(texts.column(release.relation));
  const [versionId, releaseId] = [newId(), newId()];
  const requests = [];
  function create(target, body) {
    const isPlaced = target.has(within) && isEditable(target.column(within));
    requests.push(
      request("POST", [target.name, "records"], { ...(isPlaced && { [within]: group }), ...body }),
    );
  }
  if (own) create(table, { ...own, id });
  if (release) create(releases, { id: releaseId, ...(release.note && { [release.note]: note }) });
  create(texts, {
    ...carriedOver(texts, base),
    ...values,
    id: versionId,
    [versions.by]: id,
    [versions.base]: base?.id ?? "",
    ...(release && { [release.relation]: releaseId }),
  });
  for (const [marker, evidence] of Object.entries(cited)) {
    create(catalog.tables.get(citations.table), {
      [citations.by]: versionId,
      [citations.marker]: Number(marker),
      [citations.evidence]: evidence,
    });
  }
  if (release) {
    const revision = releases.has("revision") && { expected_revision: 1 };
    requests.push(
      request("PATCH", [releases.name, "records", releaseId], { ...release.set, ...revision }),
    );
  }
  // A text with many citations takes several batches. Only the last one publishes it.
  for (let start = 0; start < requests.length; start += BATCH_SIZE) {
    const batch = { requests: requests.slice(start, start + BATCH_SIZE) };
    await call("POST", "api/batch", batch).catch((error) => {
      const failed = Object.values(error.fields.requests ?? {})[0]?.response;
      throw failed ? new ApiError(failed.status, failed) : error;
    });
  }
}

function request(method, segments, body) {
  return { method, url: `/${apiPath("collections", ...segments)}`, body };
}

// What the editor does not show, such as structured facts, stays as it was.
function carriedOver(texts, base) {
  const kept = base ? texts.columns.filter((c) => isEditable(c) && c.field !== "file") : [];
  const sendable = ({ name, field, multiple }) =>
    (field === "json" || multiple) && typeof base[name] === "string"
      ? JSON.parse(base[name] || "null", keepDigits)
      : base[name];
  return Object.fromEntries(kept.map((column) => [column.name, sendable(column)]));
}

// Reads the documents of one table, as pages.json declares them.

import { call, quoted, select } from "../api.js";
import { catalog, declaredSql, loadLabels, targetOf } from "../catalog.js";

const HITS = 30;
const LINKS_SHOWN = 50;
const VERSIONS_SHOWN = 10;

export class Documents {
  constructor(table) {
    this.table = table;
    this.spec = { title: "title", ...table.document };
    const { versions, within, citations } = this.spec;
    this.texts = versions ? targetOf(table.column(versions.current)) : table;
    this.group = within && table.column(within);
    this.evidence = citations && catalog.tables.get(citations.table).column(citations.evidence);
    this.author = this.texts.column("updated_by");
    // In these queries `d` is the document, and `t` the record that has its present text.
    this.current = `d.${quoted(versions?.current ?? "id")}`;
    this.from = `FROM ${table.sql} AS d JOIN ${this.texts.sql} AS t ON t.id = ${this.current}`;
  }

  #column(alias, name) {
    return name ? `${alias}.${quoted(name)}` : "''";
  }

  // What a list shows of each document that has a text.
  #entries(clauses, params) {
    const { title, summary, slug, within } = this.spec;
    const groups = this.group && targetOf(this.group);
    const groupName = groups
      ? `(SELECT ${groups.labelSql} FROM ${groups.sql} WHERE id = d.${quoted(within)})`
      : "''";
    return select(
      `SELECT d.id, t.id AS version, t.${quoted(title)} AS title, ${this.#column("d", slug)} AS slug,
         substr(${this.#column("t", summary)}, 1, 300) AS summary,
         ${this.#column("d", within)} AS "group", ${groupName} AS "groupName"
       ${this.from} ${clauses}`,
      params,
    );
  }

  list(limit, offset) {
    const title = `t.${quoted(this.spec.title)}`;
    const order = `"groupName" COLLATE NOCASE, "group", sort_key(${title}), d.id`;
    return this.#entries(`ORDER BY ${order} LIMIT ${limit} OFFSET ${offset}`);
  }

  // Only present texts are found: a hit is shown through the document that points at it.
  async search(query) {
    const { search: index, title, text } = this.spec;
    if (!index) {
      const whole = `fold(t.${quoted(title)} || ' ' || t.${quoted(text)})`;
      return {
        entries: await this.#entries(`WHERE instr(${whole}, fold(?)) LIMIT ${HITS}`, [query]),
      };
    }
    const request = { index, query, match: "best", limit: Math.min(HITS, catalog.limits.maxRows) };
    const { hits, notice, hasMore } = await call("POST", "api/context/search", request);
    const ids = JSON.stringify(hits.map((hit) => hit.id));
    const found = await this.#entries("WHERE t.id IN (SELECT value FROM json_each(?))", [ids]);
    const entries = hits.flatMap(({ id, excerpt }) =>
      found.filter((entry) => entry.version === id).map((entry) => ({ ...entry, excerpt })),
    );
    return { entries, hasMore, notice: entries.length > 0 && notice };
  }

  // The documents that these slugs name, among those of one group.
  async named(slugs, group) {
    const { slug, within } = this.spec;
    if (!slug || !slugs.length) return [];
    return this.#entries(
      `WHERE d.${quoted(slug)} IN (SELECT value FROM json_each(?)) AND ${this.#column("d", within)} = ?`,
      [JSON.stringify([...new Set(slugs)]), group ?? ""],
    );
  }

  linkingTo(id) {
    const { links } = this.spec;
    if (!links) return [];
    const { table, by, target } = links;
    return this.#entries(
      `WHERE t.id IN (SELECT ${quoted(by)} FROM ${quoted(table)} WHERE ${quoted(target)} = ?)
       ORDER BY t.${quoted(this.spec.title)} LIMIT ${LINKS_SHOWN}`,
      [id],
    );
  }

  // The document's row, with its present text or the one of `version`. `text` is absent if it has none.
  async load(id, version) {
    const { table, texts, spec } = this;
    const [row] = await select(
      `SELECT *, ${declaredSql(spec.canEdit ?? "TRUE")} AS "its right" FROM ${table.sql} WHERE id = ?`,
      [id],
    );
    if (!row) return {};
    if (!spec.versions) {
      return { row, text: row, canEdit: row["its right"] && table.writes.includes("update") };
    }
    const rows = await select(
      `SELECT * FROM ${texts.sql} WHERE id = ? AND ${quoted(spec.versions.by)} = ?`,
      [version ?? row[spec.versions.current], id],
    );
    if (rows.truncated) throw new Error("This text is too large to show.");
    return { row, text: rows[0], canEdit: row["its right"] && texts.writes.includes("create") };
  }

  // The present version and those that it came from, newest first. Drafts are not among them.
  async history(row) {
    const { versions } = this.spec;
    if (!versions || !this.texts.has("created")) return [];
    const base = quoted(versions.base);
    return select(
      `WITH RECURSIVE line(id, depth) AS (
         VALUES (?, 1) UNION ALL
         SELECT t.${base}, depth + 1 FROM line JOIN ${this.texts.sql} AS t USING (id)
         WHERE depth < ${VERSIONS_SHOWN})
       SELECT id, t.created, ${this.#column("t", this.author?.name)} AS updated_by
       FROM line JOIN ${this.texts.sql} AS t USING (id) ORDER BY depth`,
      [row[versions.current]],
    );
  }

  // For each marker of a text, the id of what it cites.
  async cited(text) {
    const { citations } = this.spec;
    const cited = {};
    for (let more = citations && text; more;) {
      const { table, by, marker, evidence } = citations;
      const rows = await select(
        `SELECT ${quoted(marker)} AS marker, ${quoted(evidence)} AS id FROM ${quoted(table)}
         WHERE ${quoted(by)} = ? ORDER BY 1 LIMIT -1 OFFSET ${Object.keys(cited).length}`,
        [text.id],
      );
      for (const { marker, id } of rows) cited[marker] = id;
      more = rows.truncated && rows.length;
    }
    return cited;
  }

  // The cited records themselves, and the names of their sources.
  async quotations(cited) {
    const ids = Object.values(cited);
    if (!ids.length) return { rows: [], labels: {} };
    const { quote, source, place } = this.spec.citations;
    const table = targetOf(this.evidence);
    const others = [source, place].filter(Boolean).map(quoted);
    const rows = await select(
      `SELECT ${["id", `substr(${quoted(quote)}, 1, 600) AS ${quoted(quote)}`, ...others]}
       FROM ${table.sql} WHERE id IN (SELECT value FROM json_each(?))`,
      [JSON.stringify(ids)],
    );
    return { rows, labels: await loadLabels(source ? [table.column(source)] : [], rows) };
  }
}

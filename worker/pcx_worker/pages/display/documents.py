"""The `documents` of pages.json: tables whose records are read as formatted pages."""

from typing import Any

from pcx_worker.config import ConfigError
from pcx_worker.config.model import Section, Sql
from pcx_worker.pages.display.schema import Schema, require

_TEXTS = ("text", "editor")


class Release(Section, frozen=True, kw_only=True, omit_defaults=True):
    """The record that a new version belongs to, and the update of it that publishes the version."""

    relation: str
    set: dict[str, Any]
    note: str = ""


class Versions(Section, frozen=True, kw_only=True, omit_defaults=True):
    """Where a document's texts are, if each edit is a new record."""

    current: str
    """The document's relation to its present version."""
    by: str
    """The version's relation to its document."""
    base: str
    """The version's relation to the one that it edits."""
    release: Release | None = None


class Citations(Section, frozen=True, kw_only=True, omit_defaults=True):
    table: str
    by: str
    marker: str
    evidence: str
    """The relation to what is cited. `quote`, `source` and `place` are columns of that table."""
    quote: str
    source: str = ""
    place: str = ""


class Links(Section, frozen=True, kw_only=True, omit_defaults=True):
    table: str
    by: str
    target: str


class Document(Section, frozen=True, kw_only=True, omit_defaults=True):
    """`title`, `text` and `summary` are columns of the version, or without versions its own."""

    text: str
    title: str = "title"
    summary: str = ""
    slug: str = ""
    within: str = ""
    search: str = ""
    can_edit: Sql = ""
    versions: Versions | None = None
    citations: Citations | None = None
    links: Links | None = None


def check_document(schema: Schema, table: str, document: Document, key: str) -> None:
    def points_at(source: str, relation: str, wanted: str, part: str) -> None:
        schema.table(source, f"{key}.{part}")
        if (target := schema.target(source, relation, f"{key}.{part}")) != wanted:
            problem = f"{source}.{relation} points at {target}. Name a relation to {wanted}."
            raise ConfigError(f"{key}.{part}", problem)

    def columns(holder: str, part: str, **names: str) -> None:
        for name, column in names.items():
            if column:
                schema.column(holder, column, f"{key}.{part}{name}", _TEXTS)

    texts = table
    if versions := document.versions:
        texts = schema.target(table, versions.current, f"{key}.versions.current")
        points_at(texts, versions.by, table, "versions.by")
        points_at(texts, versions.base, texts, "versions.base")
        if release := versions.release:
            releases = schema.target(texts, release.relation, f"{key}.versions.release.relation")
            columns(releases, "versions.release.", note=release.note)
            for name in release.set:
                schema.column(releases, name, f"{key}.versions.release.set")
    columns(texts, "", text=document.text, title=document.title, summary=document.summary)
    columns(table, "", slug=document.slug)
    if document.within:
        schema.target(table, document.within, f"{key}.within")
    if document.search:
        indexes = [name for name, indexed in schema.indexes.items() if indexed == texts]
        require(document.search, indexes, f"{texts} has no search index", f"{key}.search")
    schema.sql(table, document.can_edit, f"{key}.canEdit")
    if cited := document.citations:
        points_at(cited.table, cited.by, texts, "citations")
        schema.column(cited.table, cited.marker, f"{key}.citations.marker", ["number"])
        evidence = schema.target(cited.table, cited.evidence, f"{key}.citations.evidence")
        columns(evidence, "citations.", quote=cited.quote, place=cited.place)
        if cited.source:
            schema.column(evidence, cited.source, f"{key}.citations.source")
    if links := document.links:
        points_at(links.table, links.by, texts, "links")
        points_at(links.table, links.target, table, "links.target")

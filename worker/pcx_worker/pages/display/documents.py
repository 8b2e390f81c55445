"""The `documents` of pages.json: tables whose records are read as formatted pages."""

from pcx_worker.config.model import Section
from pcx_worker.pages.display.schema import Schema


class Document(Section, frozen=True, kw_only=True, omit_defaults=True):
    text: str


def check_document(schema: Schema, table: str, document: Document, key: str) -> None:
    schema.column(table, document.text, f"{key}.text")

"""Every key of pages.json, with its type and default.

Keys are the camelCase forms of the attribute names. A `Sql` value is a condition that the page
runs as the account. `:me` is its id, and `:NAME` is true if its policy set NAME is not empty.
Such a condition decides what is offered, never what is allowed.
"""

from typing import Any, Literal

from msgspec import field

from pcx_worker.config.model import Section, Sql
from pcx_worker.pages.display.documents import Document

ME = "me"
"""The parameter, and the value of a filter or a field, that stands for the account."""


class FieldDisplay(Section, frozen=True, kw_only=True, omit_defaults=True):
    title: str = ""
    help: str | None = None
    date: Literal["", "day", "moment"] = ""
    currency: str = ""
    """Marks minor units of money: a code, a column, or `relation.column`."""
    text: Literal["", "line", "long", "markdown"] = ""
    default: Any = None
    order: list[str] = field(default_factory=list)
    choices: Sql = ""
    """Which rows of a relation's table a picker offers."""
    among: str = ""
    """`collection.relation`: a picker offers only the rows that this relation points at."""
    list_title: str = ""
    add_when: Sql = ""
    """On the page of the record that a relation points at: the heading, and when to offer Add."""
    pick: str = ""
    """For a JSON list of ids: the table to pick them from."""
    or_email: bool = False
    form: Literal["", "create", "edit", "never"] = ""
    when: Sql = ""
    otherwise: Any = None
    """Who has the field in their forms, and the value that anyone else's new record gets."""


class Rights(Section, frozen=True, kw_only=True, omit_defaults=True):
    """What hooks refuse although the collection's rules allow it."""

    create: Sql = ""
    update: Sql = ""
    delete: Sql = ""


class Action(Section, frozen=True, kw_only=True, omit_defaults=True):
    """A button that updates the record, or with `table`, a record that points at it."""

    title: str
    set: dict[str, Any] = field(default_factory=dict)
    ask: list[str] = field(default_factory=list)
    when: Sql = ""
    table: str = ""
    by: str = ""
    where: Sql = ""
    create: bool = False
    on_open: bool = False
    style: Literal["", "primary", "danger"] = ""


class Thread(Section, frozen=True, kw_only=True, omit_defaults=True):
    """The records that point at this one, read in order as a conversation."""

    table: str
    by: str
    text: str = "body"
    author: str = "created_by"
    time: str = "created"
    title: str = ""
    parent: str = ""
    removed: str = ""
    show: list[str] = field(default_factory=list)
    ask: dict[str, Sql] = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)
    when: Sql = ""
    chat: bool = False


class Computed(Section, frozen=True, kw_only=True, omit_defaults=True):
    """A column that an SQL expression gives."""

    sql: Sql
    type: Literal["text", "number", "bool", "date", "select"] = "text"


class TableDisplay(Section, frozen=True, kw_only=True, omit_defaults=True):
    title: str = ""
    singular: str = ""
    name: list[str] = field(default_factory=list)
    hint: list[str] = field(default_factory=list)
    inactive: Sql = ""
    sort: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    computed: dict[str, Computed] = field(default_factory=dict)
    fields: dict[str, FieldDisplay] = field(default_factory=dict)
    can: Rights | None = None
    actions: list[Action] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    related: list[str] | None = None
    notices: list[Sql] = field(default_factory=list)
    """Expressions that give a warning about the record, or NULL."""


class View(Section, frozen=True, kw_only=True, omit_defaults=True):
    title: str
    table: str
    filters: dict[str, str] = field(default_factory=dict)
    where: Sql = ""
    sort: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    board: str = ""
    total: str = ""
    actions: list[str] = field(default_factory=list)
    when: Sql = ""
    count: bool = False
    menu: bool = False
    bold: Sql = ""
    empty: str = ""


class Pages(Section, frozen=True, kw_only=True, omit_defaults=True):
    version: Literal[1]
    home: list[str] = field(default_factory=list)
    views: dict[str, View] = field(default_factory=dict)
    tables: dict[str, TableDisplay] = field(default_factory=dict)
    documents: dict[str, Document] = field(default_factory=dict)

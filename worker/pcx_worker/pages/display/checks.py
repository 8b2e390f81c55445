"""Checks that pages.json names only what the app has, and uses each name for what it is."""

import re

from pcx_worker.config import ConfigError
from pcx_worker.pages.display.documents import check_document
from pcx_worker.pages.display.model import Action, FieldDisplay, Pages, TableDisplay, Thread, View
from pcx_worker.pages.display.schema import Schema, require
from pcx_worker.records.fields import Field, SelectField

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_CURRENCY_CODE = re.compile(r"[A-Z]{3}")
_DATES = ("date", "autodate")
_TEXTS = ("text", "editor")
# The types of field that each key of `fields` suits.
_SUITS = {
    "date": _DATES,
    "currency": ("number",),
    "text": _TEXTS,
    "order": ("select",),
    "choices": ("relation", "json"),
    "among": ("relation",),
    "pick": ("json",),
}


class Checker:
    """Each method raises ConfigError for the first fault in its part of the file."""

    def __init__(self, pages: Pages, schema: Schema) -> None:
        self._pages = pages
        self._schema = schema

    def check(self) -> None:
        pages, schema = self._pages, self._schema
        for table, display in pages.tables.items():
            schema.table(table, f"tables.{table}")
            self._table(table, display, f"tables.{table}")
        for name, view in pages.views.items():
            self._view(name, view, f"views.{name}")
        for table, document in pages.documents.items():
            schema.table(table, f"documents.{table}")
            check_document(schema, table, document, f"documents.{table}")
        for name in pages.home:
            require(name, [*pages.views, *schema.fields], "there is no view or table", "home")
        schema.compile_sql()

    def _shown(self, table: str, names: list[str], key: str) -> None:
        """Columns that are only read, and so may be computed."""
        computed = self._pages.tables.get(table, TableDisplay()).computed
        for name in names:
            if name not in computed:
                self._schema.column(table, name, key)

    def _list(self, table: str, shown: TableDisplay | View, key: str) -> None:
        self._shown(table, [name.removeprefix("-") for name in shown.sort], f"{key}.sort")
        self._shown(table, shown.columns, f"{key}.columns")

    def _table(self, table: str, display: TableDisplay, key: str) -> None:
        schema = self._schema
        for name, computed in display.computed.items():
            if not _NAME.fullmatch(name) or name in schema.fields[table]:
                problem = "use a name of letters, digits and _ that no column of the table has."
                raise ConfigError(f"{key}.computed.{name}", problem)
            schema.sql(table, computed.sql, f"{key}.computed.{name}.sql")
        self._list(table, display, key)
        self._shown(table, display.name, f"{key}.name")
        self._shown(table, display.hint, f"{key}.hint")
        self._shown(table, display.details, f"{key}.details")
        schema.sql(table, display.inactive, f"{key}.inactive")
        for name, facts in display.fields.items():
            self._field(table, name, facts, f"{key}.fields.{name}")
        if display.can:
            schema.sql(None, display.can.create, f"{key}.can.create")
            schema.sql(table, display.can.update, f"{key}.can.update")
            schema.sql(table, display.can.delete, f"{key}.can.delete")
        for index, action in enumerate(display.actions):
            self._action(table, action, f"{key}.actions[{index}]")
        for index, thread in enumerate(display.threads):
            self._thread(table, thread, f"{key}.threads[{index}]")
        for index, notice in enumerate(display.notices):
            schema.sql(table, notice, f"{key}.notices[{index}]")
        for name in display.related or ():
            self._source(name, table, f"{key}.related")

    def _field(self, table: str, name: str, facts: FieldDisplay, key: str) -> None:
        schema = self._schema
        if facts.currency and not _CURRENCY_CODE.fullmatch(facts.currency):
            *relations, column = facts.currency.split(".")
            holder = table
            for relation in relations:
                holder = schema.target(holder, relation, f"{key}.currency")
            schema.column(holder, column, f"{key}.currency", ["text", "select"])
        if name in self._pages.tables[table].computed:
            return
        field = schema.column(table, name, key)
        for fact, types in _SUITS.items():
            if getattr(facts, fact):
                schema.column(table, name, f"{key}.{fact}", types)
        for fact, value in (("default", facts.default), ("otherwise", facts.otherwise)):
            if value is not None:
                _check_value(field, value, f"{key}.{fact}")
        if facts.otherwise is not None and not facts.when:
            raise ConfigError(f"{key}.otherwise", 'add "when", to say who has the field.')
        schema.sql(None, facts.when, f"{key}.when")
        for value in facts.order:
            _check_value(field, value, f"{key}.order")
        if facts.add_when or facts.list_title:
            schema.sql(schema.target(table, name, key), facts.add_when, f"{key}.addWhen")
        if facts.pick:
            schema.table(facts.pick, f"{key}.pick")
        if facts.among:
            schema.role(facts.among, schema.target(table, name, key), f"{key}.among")
        if facts.choices:
            target = facts.pick or schema.target(table, name, f"{key}.choices")
            schema.sql(target, facts.choices, f"{key}.choices")

    def _source(self, name: str, table: str, key: str) -> None:
        """Checks `source.relation`, which must point at `table`."""
        source, _, relation = name.partition(".")
        self._schema.table(source, key)
        if not relation:
            raise ConfigError(key, f'write "{source}.RELATION", to say how it points at {table}.')
        if (target := self._schema.target(source, relation, key)) != table:
            raise ConfigError(key, f"{name} points at {target}. Name a relation to {table}.")

    def _action(self, table: str, action: Action, key: str) -> None:
        schema = self._schema
        schema.sql(table, action.when, f"{key}.when")
        written = action.table or table
        if action.table or action.by or action.where or action.create:
            if not (action.table and action.by):
                raise ConfigError(key, 'to write another record, give both "table" and "by".')
            self._source(f"{action.table}.{action.by}", table, key)
            schema.sql(written, action.where, f"{key}.where")
        if not (action.set or action.ask or action.create):
            raise ConfigError(key, 'this action changes nothing. Add "set" or "ask".')
        if action.on_open and (action.ask or not (action.when or action.where)):
            raise ConfigError(key, '"onOpen" needs a "when" or a "where", and no "ask".')
        for name, value in action.set.items():
            _check_value(schema.column(written, name, f"{key}.set"), value, f"{key}.set.{name}")
        for name in action.ask:
            schema.column(written, name, f"{key}.ask")

    def _thread(self, table: str, thread: Thread, key: str) -> None:
        schema, source = self._schema, thread.table
        self._source(f"{source}.{thread.by}", table, key)
        schema.column(source, thread.text, f"{key}.text", _TEXTS)
        schema.column(source, thread.author, f"{key}.author")
        schema.column(source, thread.time, f"{key}.time", _DATES)
        if thread.parent:
            self._source(f"{source}.{thread.parent}", source, f"{key}.parent")
        if thread.removed:
            schema.column(source, thread.removed, f"{key}.removed", ["bool"])
        self._shown(source, thread.show, f"{key}.show")
        for name, when in thread.ask.items():
            schema.column(source, name, f"{key}.ask")
            schema.sql(table, when, f"{key}.ask.{name}")
        for name in thread.parts:
            self._source(name, source, f"{key}.parts")
        schema.sql(table, thread.when, f"{key}.when")

    def _view(self, name: str, view: View, key: str) -> None:
        schema, table = self._schema, view.table
        if not _NAME.fullmatch(name):
            raise ConfigError(key, "a view's name is in its address. Use letters, digits and -.")
        fields = schema.table(table, f"{key}.table")
        self._list(table, view, key)
        self._shown(table, list(view.filters), f"{key}.filters")
        for column, test in view.filters.items():
            if isinstance(fields.get(column), SelectField):
                for value in test.removeprefix("!").removeprefix("*").split(","):
                    _check_value(fields[column], value, f"{key}.filters.{column}")
        if view.board:
            field = schema.column(table, view.board, f"{key}.board", ["select", "relation"])
            if field.multiple:
                raise ConfigError(f"{key}.board", f"{view.board} holds many values. Name another.")
        if view.total:
            schema.column(table, view.total, f"{key}.total", ["number"])
        titles = [each.title for each in self._pages.tables.get(table, TableDisplay()).actions]
        for title in view.actions:
            require(title, titles, f"{table} has no action", f"{key}.actions")
        schema.sql(table, view.where, f"{key}.where")
        schema.sql(table, view.bold, f"{key}.bold")
        schema.sql(None, view.when, f"{key}.when")


def _check_value(field: Field, value: object, key: str) -> None:
    if isinstance(field, SelectField):
        for choice in value if isinstance(value, list) else [value]:
            if choice != "":
                require(str(choice), field.values, f"{field.name} has no value", key)
    elif field.type == "bool" and not isinstance(value, bool):
        raise ConfigError(key, f"{field.name} is a bool field. Write true or false.")
    elif field.type == "number" and type(value) not in (int, float):
        raise ConfigError(key, f"{field.name} is a number field. Write a number, without quotes.")

"""An app and its ReadService in this process, for tests below HTTP."""

import json
from contextlib import closing

import apsw
import pytest

from pcx_worker import system_tables
from pcx_worker.app import App
from pcx_worker.config import parse_config
from pcx_worker.errors import ApiError
from pcx_worker.reads.service import ReadService
from pcx_worker.records.collection import Collection
from pcx_worker.store.database import Database


class InProcessApp:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.db = Database(folder / "data.db")
        self.app = App(folder, self.db)
        if not system_tables.is_initialised(self.app):
            system_tables.initialise(self.app)
        self.service = None

    def collection(self, name, fields, indexes=(), kind="base"):
        """`fields` is like "title, amount:number, secret:hidden"."""
        definitions = []
        for field in filter(None, fields.split(", ")):
            field_name, _, option = field.partition(":")
            hidden = option == "hidden"
            field_type = "text" if hidden else option or "text"
            definitions.append({"name": field_name, "type": field_type, "hidden": hidden})
        collection = Collection.from_json({"name": name, "type": kind, "fields": definitions})
        for number, index in enumerate(indexes):
            columns, _, where = index.partition(" WHERE ")
            collection.add_index(f"{name}_{number}", columns, where=where)
        self.app.save(collection)

    def write(self, sql, params=None):
        with self.db.transaction() as transaction:
            transaction.connection.execute(sql, params).fetchall()

    def write_from_outside(self, sql, params=None):
        """On a connection that the worker knows nothing of, like another process's."""
        with closing(apsw.Connection(str(self.db.path))) as connection:
            connection.set_busy_timeout(10_000)
            connection.execute(sql, params).fetchall()

    def insert(self, table, columns, rows):
        marks = ", ".join("?" for _ in columns.split(","))
        with self.db.transaction() as transaction:
            transaction.connection.executemany(
                f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows
            )

    def start(self, tables, **settings):
        """Deadlines are generous unless given, so that a loaded machine fails no test."""
        document = {"authCollection": "users", "tables": tables, "timeoutMs": 30_000} | settings
        service = ReadService(
            self.app.db, self.app.collections, parse_config(json.dumps(document).encode())
        )
        if self.service:
            self.service.close()
        self.service = service
        return self

    def account(self, name, collection="users"):
        self.db.poll()  # As every request does before its token is checked.
        return self.app.new_record(collection, {"id": name})

    def exposure(self):
        tables = self.service.schema(self.account("alice"))["tables"]
        return {table["name"]: [each["name"] for each in table["columns"]] for table in tables}

    def ask(self, sql, who="alice", **keys):
        return self.service.query(self.account(who), json.dumps({"sql": sql} | keys).encode())

    def result(self, sql, who="alice", **keys):
        return json.loads(self.ask(sql, who, **keys).body)

    def rows(self, sql, who="alice", **keys):
        return self.result(sql, who, **keys)["rows"]

    def search(self, query, who="alice", index="pages", **keys):
        body = json.dumps({"index": index, "query": query} | keys).encode()
        return json.loads(self.service.search(self.account(who), body).body)

    def found(self, query, who="alice", **keys):
        return [hit["id"] for hit in self.search(query, who, **keys)["hits"]]

    def close(self):
        if self.service:
            self.service.close()
        self.db.close()


def failure(action, *arguments, **keys):
    with pytest.raises(ApiError) as caught:
        action(*arguments, **keys)
    return caught.value


def outcome(action, *arguments, **keys):
    """The result, or the whole error."""
    try:
        return action(*arguments, **keys)
    except ApiError as error:
        return error.status, error.export()

"""A test helper that holds a filtered app to a table of who sees what, through every route.

A test opens a `Scene`, writes records, and says of each who sees it. Their audit entries join the
table by themselves. Each door then reports which of those rows a caller got, a guest included.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx

from pcx_worker.sdk.testing import Client, Json, RunningApp

__all__ = ["Scene", "doors_of"]

_DOORS = (
    *("sql", "mcp_query", "search", "mcp_search", "history"),
    *("rest_list", "rest_view", "mcp_get", "expand", "rest_filter", "files", "realtime"),
)
_GUEST = "guest"
_AUDIT_LOG = "audit_log"


@dataclass(frozen=True)
class _Row:
    table: str
    id: str
    sql: frozenset[str]
    rest: frozenset[str]
    heard: frozenset[str]
    search: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"{self.table}/{self.id}"


_Edge = tuple[_Row, str, _Row]
_Outcome = tuple[set[Any], set[Any]]
"""What a caller got through a door, and what it should have got."""
_Ask = Callable[[Json], Json]


def doors_of(*, files: bool = False, search: bool = True) -> list[str]:
    """The names of the doors, for an app with or without file fields and search indexes."""
    absent = {"files": not files, "search": not search, "mcp_search": not search}
    return [door for door in _DOORS if not absent.get(door)]


class Scene:
    """Accounts, the records that a test writes as them, and who should see each record."""

    def __init__(self, served: RunningApp, names: str) -> None:
        self._operator = served.superuser
        self._config = json.loads((served.folder / "pocketcontext.json").read_bytes())
        listed = self._operator.call("GET", "/api/collections", params={"perPage": 1000})["items"]
        self._collections: dict[str, Json] = {
            each["name"]: each for each in listed if each["type"] == "base" and not each["system"]
        }
        self.people = {name: served.account(name) for name in names.split()}
        self._callers = {**self.people, _GUEST: served.guest}
        self._streams = {name: self._listen(caller) for name, caller in self._callers.items()}
        self._rows: list[_Row] = []

    def expect(
        self,
        record: Json,
        seen_by: str,
        *,
        sql: str | None = None,
        rest: str | None = None,
        heard: str | None = None,
        audit: str | tuple[str, str] | None = None,
        audit_heard: str | None = None,
        search: tuple[str, ...] = (),
    ) -> Json:
        """Says who sees a record, as names with spaces between them, and returns the record.

        `sql`, `rest`, `heard` and `audit` replace `seen_by` where a door is meant to differ.
        `heard` names those who saw the record at the time of any write to it. `audit` is names, or
        a pair of them for SQL and REST; `audit_heard` is to it as `heard` is to the record.
        `search` is `(index, text)` or `(index, text, scope)`.
        """

        def names(given: str | None, default: str) -> frozenset[str]:
            chosen = frozenset((default if given is None else given).split())
            if unknown := chosen - self.people.keys():
                raise ValueError(f"the scene has nobody called {min(unknown)}")
            return chosen

        rest = seen_by if rest is None else rest
        table, hearers = record["collectionName"], names(heard, rest)
        self._rows.append(
            _Row(table, record["id"], names(sql, seen_by), names(rest, rest), hearers, search)
        )
        if _AUDIT_LOG in self._collections:
            by_sql, by_rest = audit if isinstance(audit, tuple) else (audit, audit)
            audience = (
                names(by_sql, seen_by),
                names(by_rest, rest),
                names(audit_heard, rest if by_rest is None else by_rest),
            )
            for entry in self.find(_AUDIT_LOG, collection=table, record=record["id"]):
                self._rows.append(_Row(_AUDIT_LOG, entry["id"], *audience))
        return record

    def expect_account(self, name: str, seen_by: str) -> None:
        """Says who sees the account's entry in `user_directory`."""
        # The entry was written before anyone listened.
        entry = self._operator.get("user_directory", self.people[name].id)
        self.expect(entry, seen_by, heard="")

    def find(self, table: str, **equal: str) -> Any:
        """The rows with these values, such as those that the server derived."""
        condition = " && ".join(f"{name} = {json.dumps(value)}" for name, value in equal.items())
        return self._operator.records(table, filter=condition)

    def check(self, door: str) -> None:
        """Raises AssertionError unless the door gives each caller exactly the expected rows."""
        if door not in _DOORS:
            raise ValueError(f"there is no door {door!r}; use one of {', '.join(_DOORS)}")
        left_out = self._collections.keys() - {row.table for row in self._rows}
        assert not left_out, (
            f"the scene has no row of {', '.join(sorted(left_out))}. Give one to `expect`, with no "
            "readers if nobody may see it"
        )
        observe, anyone_saw = getattr(self, f"_{door}"), False
        for name, caller in self._callers.items():
            seen, expected = observe(name, caller)
            assert not seen - expected, f"{door} leaks to {name}: {seen - expected}"
            assert not expected - seen, f"{door} withholds from {name}: {expected - seen}"
            anyone_saw = anyone_saw or seen
        assert anyone_saw, f"nothing came through {door}"

    def _for_sql(self, name: str) -> set[_Row]:
        return {row for row in self._rows if name in row.sql}

    def _for_rest(self, name: str) -> set[_Row]:
        return {row for row in self._rows if name in row.rest}

    def _among(self, pairs: Iterable[tuple[str, str]]) -> set[_Row]:
        wanted = set(pairs)
        return {row for row in self._rows if (row.table, row.id) in wanted}

    def _sql(self, name: str, caller: Client, ask: _Ask | None = None) -> _Outcome:
        ask = ask or (lambda body: _answer(caller, "POST", "/api/context/query", json=body))
        found = (
            (table, values[0])
            for table in self._collections
            for values in ask({"sql": f'SELECT id FROM "{table}"'}).get("rows", ())
        )
        return self._among(found), self._for_sql(name)

    def _mcp_query(self, name: str, caller: Client) -> _Outcome:
        return self._sql(name, caller, lambda body: _tool(caller, "query", body))

    def _search(self, name: str, caller: Client, ask: _Ask | None = None) -> _Outcome:
        ask = ask or (lambda body: _answer(caller, "POST", "/api/context/search", json=body))
        indexed, seen = {row for row in self._rows if row.search}, set()
        left_out = self._config["search"]["indexes"].keys() - {row.search[0] for row in indexed}
        assert not left_out, f"the scene has no row for the index {min(left_out)}"
        for row in indexed:
            answer = ask(dict(zip(("index", "query", "scope"), row.search, strict=False)))
            seen |= self._among((row.table, hit["id"]) for hit in answer.get("hits", ()))
        return seen, indexed & self._for_sql(name)

    def _mcp_search(self, name: str, caller: Client) -> _Outcome:
        return self._search(name, caller, lambda body: _tool(caller, "search", body))

    def _history(self, name: str, caller: Client) -> _Outcome:
        """History shows the rows that SQL shows now. The audit log has none of its own."""
        found: list[tuple[str, str]] = []
        page: Json = {"cursor": "", "hasMore": True}
        while page.get("hasMore"):
            query = {"after": page["cursor"], "limit": 1000}
            page = _answer(caller, "GET", "/api/context/changes", params=query)
            found += [(item["collection"], item["record"]) for item in page.get("items", ())]
        return self._among(found), {row for row in self._for_sql(name) if row.table != _AUDIT_LOG}

    def _rest_list(self, name: str, caller: Client) -> _Outcome:
        found = (
            (table, item["id"]) for table in self._collections for item in _list(caller, table)
        )
        return self._among(found), self._for_rest(name)

    def _rest_view(self, name: str, caller: Client) -> _Outcome:
        seen = {
            row
            for row in self._rows
            if _answer(caller, "GET", f"/api/collections/{row.table}/records/{row.id}")
        }
        return seen, self._for_rest(name)

    def _mcp_get(self, name: str, caller: Client) -> _Outcome:
        seen = {
            row
            for row in self._rows
            if _tool(caller, "get_record", {"collection": row.table, "id": row.id})
        }
        return seen, self._for_rest(name)

    def _shown_fields(self, table: str) -> list[Json]:
        """The fields that the record API can show to an account."""
        is_enforced = self._config.get("snapshot", {}).get("enforce")
        listed = self._config["tables"].get(table) if is_enforced else None
        fields = self._collections[table]["fields"]
        return [
            each
            for each in fields
            if not each["hidden"] and each["name"] in (listed or [each["name"]])
        ]

    @cached_property
    def _paths(self) -> dict[str, list[str]]:
        """For each table, its relations and back-relations."""
        tables = {each["id"]: name for name, each in self._collections.items()}
        paths: dict[str, list[str]] = {name: [] for name in self._collections}
        for name in self._collections:
            for field in self._shown_fields(name):
                if field.get("collectionId") in tables:
                    paths[name].append(field["name"])
                    paths[tables[field["collectionId"]]].append(f"{name}_via_{field['name']}")
        return paths

    def _edges(self, caller: Client) -> Iterator[_Edge]:
        """`(from, path, to)` for each expansion from one row of the scene to another."""
        rows = {(row.table, row.id): row for row in self._rows}
        for table, paths in self._paths.items():
            for item in _list(caller, table, expand=",".join(paths)):
                for path, related in item.get("expand", {}).items():
                    for each in related if isinstance(related, list) else [related]:
                        start = rows.get((table, item["id"]))
                        end = rows.get((each["collectionName"], each["id"]))
                        if start and end:
                            yield start, path, end

    @cached_property
    def _all_edges(self) -> set[_Edge]:
        return set(self._edges(self._operator))

    def _open_edges(self, name: str) -> set[_Edge]:
        return {edge for edge in self._all_edges if name in edge[0].rest & edge[2].rest}

    def _expand(self, name: str, caller: Client) -> _Outcome:
        return set(self._edges(caller)), self._open_edges(name)

    def _rest_filter(self, name: str, caller: Client) -> _Outcome:
        """A filter through a back-relation must not confirm a row that the caller cannot list."""
        # One path to each row is enough, and the directory has a path to nearly all.
        ordered = sorted(self._all_edges, key=lambda edge: (name in edge[0].rest, repr(edge)))
        probes = {end: (start, path, end) for start, path, end in ordered if "_via_" in path}
        seen = {
            (start, path, end)
            for start, path, end in probes.values()
            if _list(caller, start.table, filter=f"id = '{start.id}' && {path}.id ?= '{end.id}'")
        }
        # As in PocketBase, a filter shares its joins with the list rule, and so may find less.
        return seen, seen & self._open_edges(name)

    def _files(self, name: str, caller: Client) -> _Outcome:
        query = {"token": _answer(caller, "POST", "/api/files/token").get("token", "")}
        with_file, seen = set(), set()
        for row in self._rows:
            for field in (each for each in self._shown_fields(row.table) if each["type"] == "file"):
                stored = self._operator.get(row.table, row.id)[field["name"]]
                for file in filter(None, stored if isinstance(stored, list) else [stored]):
                    with_file.add(row)
                    path = f"/api/files/{row.table}/{row.id}/{file}"
                    status = caller.request("GET", path, params=query).status_code
                    assert status in (200, 404), f"{path} answered {status}"
                    seen |= {row} if status == httpx.codes.OK else set()
        return seen, with_file & self._for_rest(name)

    def _listen(self, caller: Client) -> tuple[httpx.Response, str, Iterator[Json]]:
        response = caller.http.send(caller.http.build_request("GET", "/api/realtime"), stream=True)
        lines = (line for line in response.iter_lines() if line.startswith("data:"))
        events = (json.loads(line.removeprefix("data:")) for line in lines)
        client_id = next(events)["clientId"]
        body = {"clientId": client_id, "subscriptions": [f"{t}/*" for t in self._collections]}
        caller.call("POST", "/api/realtime", json=body)
        return response, client_id, events

    def _realtime(self, name: str, caller: Client) -> _Outcome:
        """Events arrive in order, so one more, made for the purpose, marks the end."""
        response, client_id, events = self._streams[name]
        accounts = self._config["authCollection"]
        marker = caller if caller.id else next(iter(self.people.values()))
        body = {"clientId": client_id, "subscriptions": [f"{accounts}/{marker.id}"]}
        marker.call("POST", "/api/realtime", json=body)
        self._operator.update(accounts, marker.id, emailVisibility=False)
        heard = []
        while (record := next(events)["record"])["collectionName"] != accounts:
            heard.append((record["collectionName"], record["id"]))
        response.close()
        return self._among(heard), {row for row in self._rows if name in row.heard}


def _answer(caller: Client, method: str, path: str, **options: Any) -> Json:
    """The answer's JSON, or nothing if the caller was turned away."""
    response = caller.request(method, path, **options)
    assert response.status_code in (200, 400, 401, 403, 404), response.text
    answer: Json = response.json() if response.is_success else {}
    assert not answer.get("truncated"), f"{path} gave only a part of its rows"
    return answer


def _list(caller: Client, table: str, **query: str) -> Any:
    path = f"/api/collections/{table}/records"
    return _answer(caller, "GET", path, params={"perPage": 1000, **query}).get("items", [])


def _tool(caller: Client, tool: str, arguments: Json) -> Any:
    call = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    reply = _answer(caller, "POST", "/mcp", json=message)
    return (
        reply["result"]["structuredContent"] if reply and not reply["result"].get("isError") else {}
    )

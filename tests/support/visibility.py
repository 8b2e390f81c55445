"""Holds a filtered app to a table of who sees what, through every door that it has.

A test opens a `Scene`, writes records, and says of each who sees it. Their audit entries join the
table by themselves. Each door then reports which of those rows a caller got, a guest included.
"""

import json
from dataclasses import dataclass
from functools import cached_property

DOORS = (
    *("sql", "mcp_query", "search", "mcp_search"),
    *("rest_list", "rest_view", "mcp_get", "expand", "rest_filter", "files", "realtime"),
)
GUEST = "guest"


@dataclass(frozen=True)
class Row:
    table: str
    id: str
    sql: frozenset
    rest: frozenset
    heard: frozenset
    search: tuple | None = None

    def __repr__(self):
        return f"{self.table}/{self.id}"


def doors_of(*, files=False, search=True):
    absent = {"files": not files, "search": not search, "mcp_search": not search}
    return [door for door in DOORS if not absent.get(door)]


class Scene:
    def __init__(self, served, names):
        self._served = served
        self._operator = served.superuser
        self._config = json.loads((served.folder / "pocketcontext.json").read_text())
        listed = self._operator.call("GET", "/api/collections", params={"perPage": 200})["items"]
        self._collections = {
            each["name"]: each for each in listed if each["type"] == "base" and not each["system"]
        }
        self.people = {name: served.account(name) for name in names.split()}
        self._callers = {**self.people, GUEST: served.guest}
        self._streams = {name: self._listen(caller) for name, caller in self._callers.items()}
        self.rows = []

    def expect(self, record, seen_by, *, sql=None, rest=None, heard=None, audit=None, search=None):
        """`sql`, `rest`, `heard` and `audit` replace `seen_by` where a door is meant to differ.

        `heard` names those who saw the record at the time of any write to it. `audit` is names, or
        a pair of them for SQL and REST. `search` is `(index, text)` or `(index, text, scope)`.
        """

        def names(given, default):
            chosen = frozenset((default if given is None else given).split())
            assert chosen <= self.people.keys()
            return chosen

        rest = seen_by if rest is None else rest
        audience = names(sql, seen_by), names(rest, rest), names(heard, rest)
        self.rows.append(Row(record["collectionName"], record["id"], *audience, search))
        if "audit_log" in self._collections and record["collectionName"] != "user_directory":
            by_sql, by_rest = audit if isinstance(audit, tuple) else (audit, audit)
            audience = names(by_sql, seen_by), names(by_rest, rest), names(by_rest, rest)
            for entry in self.find("audit_log", record=record["id"]):
                self.rows.append(Row("audit_log", entry["id"], *audience))
        return record

    def expect_account(self, name, seen_by):
        # The entry was written before anyone listened.
        entry = self._operator.get("user_directory", self.people[name].id)
        self.expect(entry, seen_by, heard="")

    def find(self, table, **equal):
        """Rows that the server derived."""
        condition = " && ".join(f"{name} = '{value}'" for name, value in equal.items())
        return self._operator.records(table, filter=condition)

    def check(self, door):
        assert {row.table for row in self.rows} == self._collections.keys(), "a table is left out"
        observe, anyone_saw = getattr(self, f"_{door}"), False
        for name, caller in self._callers.items():
            seen, expected = observe(name, caller)
            assert not seen - expected, f"{door} leaks to {name}: {seen - expected}"
            assert not expected - seen, f"{door} withholds from {name}: {expected - seen}"
            anyone_saw = anyone_saw or seen
        assert anyone_saw, f"nothing came through {door}"

    def _for_sql(self, name):
        return {row for row in self.rows if name in row.sql}

    def _for_rest(self, name):
        return {row for row in self.rows if name in row.rest}

    def _among(self, pairs):
        pairs = set(pairs)
        return {row for row in self.rows if (row.table, row.id) in pairs}

    def _sql(self, name, caller, ask=None):
        ask = ask or (lambda body: _answer(caller, "POST", "/api/context/query", json=body))
        found = (
            (table, values[0])
            for table in self._collections
            for values in ask({"sql": f"SELECT id FROM {table}"}).get("rows", ())
        )
        return self._among(found), self._for_sql(name)

    def _mcp_query(self, name, caller):
        return self._sql(name, caller, lambda body: _tool(caller, "query", body))

    def _search(self, name, caller, ask=None):
        ask = ask or (lambda body: _answer(caller, "POST", "/api/context/search", json=body))
        indexed, seen = {row for row in self.rows if row.search}, set()
        assert {row.search[0] for row in indexed} == self._config["search"]["indexes"].keys()
        for row in indexed:
            answer = ask(dict(zip(("index", "query", "scope"), row.search, strict=False)))
            seen |= self._among((row.table, hit["id"]) for hit in answer.get("hits", ()))
        return seen, indexed & self._for_sql(name)

    def _mcp_search(self, name, caller):
        return self._search(name, caller, lambda body: _tool(caller, "search", body))

    def _rest_list(self, name, caller):
        found = (
            (table, item["id"]) for table in self._collections for item in _list(caller, table)
        )
        return self._among(found), self._for_rest(name)

    def _rest_view(self, name, caller):
        seen = {
            row
            for row in self.rows
            if _answer(caller, "GET", f"/api/collections/{row.table}/records/{row.id}")
        }
        return seen, self._for_rest(name)

    def _mcp_get(self, name, caller):
        seen = {
            row
            for row in self.rows
            if _tool(caller, "get_record", {"collection": row.table, "id": row.id})
        }
        return seen, self._for_rest(name)

    @cached_property
    def _paths(self):
        """For each table, its relations and back-relations."""
        tables = {each["id"]: name for name, each in self._collections.items()}
        paths = {name: [] for name in self._collections}
        for name, collection in self._collections.items():
            for field in collection["fields"]:
                if field.get("collectionId") in tables:
                    paths[name].append(field["name"])
                    paths[tables[field["collectionId"]]].append(f"{name}_via_{field['name']}")
        return paths

    def _edges(self, caller):
        """`(from, path, to)` for each expansion from one row of the scene to another."""
        rows = {(row.table, row.id): row for row in self.rows}
        for table, paths in self._paths.items():
            for item in _list(caller, table, expand=",".join(paths)):
                for path, related in item.get("expand", {}).items():
                    for each in related if isinstance(related, list) else [related]:
                        start = rows.get((table, item["id"]))
                        end = rows.get((each["collectionName"], each["id"]))
                        if start and end:
                            yield start, path, end

    @cached_property
    def _all_edges(self):
        return set(self._edges(self._operator))

    def _open_edges(self, name):
        return {edge for edge in self._all_edges if name in edge[0].rest & edge[2].rest}

    def _expand(self, name, caller):
        return set(self._edges(caller)), self._open_edges(name)

    def _rest_filter(self, name, caller):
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

    def _files(self, name, caller):
        token = _answer(caller, "POST", "/api/files/token").get("token", "")
        with_file, seen = set(), set()
        for row in self.rows:
            for field in self._collections[row.table]["fields"]:
                if field["type"] == "file":
                    with_file.add(row)
                    stored = self._operator.get(row.table, row.id)[field["name"]]
                    path = f"/api/files/{row.table}/{row.id}/{stored}"
                    status = caller.request("GET", path, params={"token": token}).status_code
                    assert status in (200, 404)
                    seen |= {row} if status == 200 else set()
        return seen, with_file & self._for_rest(name)

    def _listen(self, caller):
        response = caller.http.send(caller.http.build_request("GET", "/api/realtime"), stream=True)
        lines = (line for line in response.iter_lines() if line.startswith("data:"))
        events = (json.loads(line.removeprefix("data:")) for line in lines)
        client_id = next(events)["clientId"]
        body = {"clientId": client_id, "subscriptions": [f"{t}/*" for t in self._collections]}
        caller.call("POST", "/api/realtime", json=body)
        return response, client_id, events

    def _realtime(self, name, caller):
        """Events arrive in order, so one more, made for the purpose, marks the end."""
        response, client_id, events = self._streams[name]
        marker = caller if caller.id else next(iter(self.people.values()))
        body = {"clientId": client_id, "subscriptions": [f"users/{marker.id}"]}
        marker.call("POST", "/api/realtime", json=body)
        marker.update("users", marker.id, emailVisibility=False)
        heard = []
        while (record := next(events)["record"])["collectionName"] != "users":
            heard.append((record["collectionName"], record["id"]))
        response.close()
        return self._among(heard), {row for row in self.rows if name in row.heard}


def _answer(caller, method, path, **options):
    """The answer's JSON, or nothing if the caller was turned away."""
    response = caller.request(method, path, **options)
    assert response.status_code in (200, 400, 401, 403, 404), response.text
    answer = response.json() if response.status_code == 200 else {}
    assert not answer.get("truncated")
    return answer


def _list(caller, table, **query):
    path = f"/api/collections/{table}/records"
    return _answer(caller, "GET", path, params={"perPage": 1000, **query}).get("items", [])


def _tool(caller, tool, arguments):
    call = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    reply = _answer(caller, "POST", "/mcp", json=message)
    return (
        reply["result"]["structuredContent"] if reply and not reply["result"].get("isError") else {}
    )

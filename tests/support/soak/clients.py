"""Clients that never retry, check what they read, and note what their answers promise."""

import http.client
import itertools
import json
from collections import Counter
from dataclasses import dataclass, field

from support.deployment import PATIENCE
from support.grants import GRANTS
from support.soak.apps import PRIVATE

BULK = "/api/context/bulk"
BULK_ROWS = 5


class WrongAnswer(Exception):
    """No fault excuses it."""


class Refused(Exception):
    """A 503, as a held write gets when the upgrade dies. The write must not have been applied."""


# What else a kill may cause: no answer, or the 502 of a worker that relays to a dead one.
EXCUSABLE = (Refused, OSError, http.client.HTTPException)


@dataclass
class Ledger:
    """What the answers of one app have promised."""

    written: dict = field(default_factory=dict)
    """By the marks of one write's records: the revisions that they may have, with 0 for none."""
    grants: dict = field(default_factory=dict)
    """By token: whether it must work. One whose revocation got no answer is left out."""
    owed_traces: list = field(default_factory=list)
    """The request ids of the answers, but for those that a killed worker may have given."""


def clients_of(app, port, ledger):
    kinds = [
        _Person,
        _PersonWithoutKeepAlive,
        _Assistant,
        *([_Colleagues] if app.colleagues else []),
    ]
    return [kind(app, port, ledger) for kind in kinds]


class _Client:
    keeps_alive = True

    def __init__(self, app, port, ledger):
        self.app = app
        self.rounds = 0
        self.counts = Counter()
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self._ledger = ledger
        self._token = app.token
        self._marks = (f"{type(self).__name__} {n}" for n in itertools.count())

    def _create(self, mark, **values):
        values |= {self.app.marked: mark, **self.app.required}
        return self._write("writes", (mark,), 1, "POST", self.app.records, values)

    def _rows(self, sql, *params):
        return self._ask("reads", "POST", "/api/context/query", {"sql": sql, "params": params})[
            "rows"
        ]

    def _write(self, kind, marks, revision, *request):
        written = self._ledger.written
        written[marks] = {revision - 1, revision}
        try:
            answer = self._ask(kind, *request)
        except Refused:
            written[marks] = {revision - 1}
            raise
        written[marks] = {revision}
        return answer

    def _ask(self, kind, method, path, body=None, *, token=None, status=200):
        headers = {"Content-Type": "application/json", "Authorization": token or self._token}
        self.connection.request(method, path, body and json.dumps(body).encode(), headers)
        answer = self.connection.getresponse()
        content = answer.read()
        request_id = answer.getheader("X-Context-Request-Id")
        if request_id and answer.status != 401:  # Only an account's requests are traced.
            self._ledger.owed_traces.append(request_id)
        elif answer.status == 200:
            raise WrongAnswer(f"{method} {path}: the answer has no request id")
        if not self.keeps_alive:
            self.connection.close()
        if answer.status != status:
            failure = {502: http.client.HTTPException, 503: Refused}.get(answer.status, WrongAnswer)
            raise failure(f"{method} {path}: {answer.status} {content[:200]}")
        self.counts[kind] += 1
        return json.loads(content or "null")


class _Person(_Client):
    def take_round(self):
        """Creates a record, updates it, and must then find that update through both doors."""
        app, mark = self.app, next(self._marks)
        record = self._create(mark)
        address = f"{app.records}/{record['id']}"
        change = {"expected_revision": 1, app.marked: f"{mark} v2"}
        self._write("writes", (mark,), 2, "PATCH", address, change)
        by_sql = self._rows(f"SELECT revision FROM {app.table} WHERE id = ?", record["id"])
        by_rest = self._ask("reads", "GET", address)["revision"]
        if (by_sql, by_rest) != ([[2]], 2):
            raise WrongAnswer(f"a stale read of {mark}: {by_sql} by SQL, {by_rest} by REST")


class _PersonWithoutKeepAlive(_Person):
    keeps_alive = False


class _Assistant(_Client):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._grants = []

    def take_round(self):
        """Under a new grant, creates records in bulk, updates them by SQL, and undoes that."""
        self._replace_grant()
        app, marks = self.app, tuple(itertools.islice(self._marks, BULK_ROWS))
        rows = [{app.marked: mark, **app.required} for mark in marks]
        self._write("bulk calls", marks, 1, "POST", BULK, {"collection": app.table, "rows": rows})
        theirs = f"FROM {app.table} WHERE {app.marked} IN ({', '.join('?' * BULK_ROWS)})"
        sql = f"SELECT id, 1 AS expected_revision, {app.marked} || ' v2' AS {app.marked} {theirs}"
        update = {"collection": app.table, "sql": sql, "params": marks}
        change = self._write("bulk calls", marks, 2, "POST", BULK, update)["change"]
        self._write("undos", marks, 3, "POST", "/api/context/undo", {"changes": [change]})
        if (found := self._rows(f"SELECT revision {theirs}", *marks)) != [[3]] * BULK_ROWS:
            raise WrongAnswer(f"after its undo, {marks[0]} and its like are at {found}")

    def _replace_grant(self):
        promised, login = self._ledger.grants, self.app.token
        wanted = {"label": "Soak", "scopes": ["read", f"write:{self.app.table}"]}
        self._grants.append(made := self._ask("grants", "POST", GRANTS, wanted, token=login))
        self._token = made["token"]
        promised[self._token] = True
        while len(self._grants) > 1:
            old = self._grants.pop(0)
            del promised[old["token"]]
            self._ask("revocations", "DELETE", f"{GRANTS}/{old['id']}", token=login, status=204)
            promised[old["token"]] = False
            self._ask("reads", "GET", "/api/context/schema", token=old["token"], status=401)


class _Colleagues(_Client):
    """Accounts in turn. They outnumber the snapshots, and so each finds a colleague's."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._turns = itertools.cycle((token, set()) for token in self.app.colleagues)

    def take_round(self):
        """Adds a private note, and must then see its own private notes and no others."""
        (self._token, own), mark = next(self._turns), next(self._marks)
        own.add(mark)
        self._create(mark, body=PRIVATE)
        sql = "SELECT json_group_array(title) FROM notes WHERE body = ?"
        seen = set(json.loads(self._rows(sql, PRIVATE)[0][0]))
        due = {each for each in own if self._ledger.written[each,] == {1}}
        if not due <= seen <= own:
            raise WrongAnswer(f"a snapshot lacks {due - seen}, and shows {seen - own} of others")

"""Clients that never retry. A request may fail only while its app's worker is being killed."""

import contextlib
import http.client
import itertools
import json
import threading
from collections import Counter, defaultdict

from support.deployment import PATIENCE, eventually


class WrongAnswer(Exception):
    """No fault excuses it."""


class Refused(Exception):
    """A 503, as a held write gets when the upgrade dies. The write must not have been applied."""


# What else a kill may cause: no answer, or the 502 of a worker that relays to a dead one.
EXCUSABLE = (Refused, OSError, http.client.HTTPException)


class Load:
    """For each app, one client on a kept-alive connection and one on fresh connections."""

    def __init__(self, site, apps, pace):
        self._pace = pace
        self.failures = []
        self.counts = Counter()
        # By app, then by mark: the revisions that the answers allow, with 0 for no record.
        self.written = defaultdict(dict)
        # By app: the request ids of the answers, but for those that a killed worker may have given.
        self.owed_traces = defaultdict(list)
        self._site = site
        self._excused = set()
        self._ending = threading.Event()
        self._clients = [
            _Client(
                app,
                site.port(app.name),
                keep_alive,
                self.written[app.name],
                self.owed_traces[app.name],
            )
            for app in apps
            for keep_alive in (True, False)
        ]
        self._threads = [threading.Thread(target=self._run, args=[c]) for c in self._clients]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        for thread in self._threads:
            thread.join()
        self.counts = sum((client.counts for client in self._clients), Counter())

    @contextlib.contextmanager
    def excusing(self, *names):
        """Lasts until every client has got through again, and so has left its dead connection."""
        self._excused = set(names)
        yield
        self.await_progress()
        self._excused = set()

    @contextlib.contextmanager
    def killing_worker(self, name):
        """A kill also loses the traces that are queued, so the earlier ones are let out first."""
        owed, spool = self.owed_traces[name], self._site.data(name) / "traces.jsonl"
        earlier = len(owed)
        self.await_progress(rounds=1)
        later = len(owed)

        def caught_up():
            with contextlib.suppress(FileNotFoundError):
                text = spool.read_text()
                return any(request_id in text for request_id in owed[later:])

        eventually(caught_up, "the spool to catch up")
        with self.excusing(name):
            yield
        del owed[earlier:]

    def await_progress(self, rounds=2):
        wanted = {client: client.rounds + rounds for client in self._clients}
        eventually(
            lambda: all(client.rounds >= count for client, count in wanted.items()),
            f"every client to get through; failures so far: {self.failures[:3]}",
        )

    def _run(self, client):
        with contextlib.closing(client.connection):
            while not self._ending.wait(self._pace):
                try:
                    client.take_round()
                except Exception as error:
                    client.connection.close()
                    if isinstance(error, EXCUSABLE) and client.app.name in self._excused:
                        client.counts["cut off by a kill"] += 1
                    else:
                        self.failures.append(f"{client.app.name}: a request failed: {error!r}")


class _Client:
    def __init__(self, app, port, keep_alive, written, request_ids):
        self.app = app
        self.rounds = 0
        self.counts = Counter()
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self._keep_alive = keep_alive
        self._written = written
        self._request_ids = request_ids
        self._marks = (f"{'kept' if keep_alive else 'fresh'} {n}" for n in itertools.count())

    def take_round(self):
        """Creates a record, updates it, and must then find that update through both doors."""
        app, mark = self.app, next(self._marks)
        record = self._write(mark, 1, "POST", app.records, {app.marked: mark, **app.required})
        address = f"{app.records}/{record['id']}"
        self._write(mark, 2, "PATCH", address, {"expected_revision": 1, app.marked: f"{mark} v2"})
        query = {"sql": f"SELECT revision FROM {app.table} WHERE id = ?", "params": [record["id"]]}
        by_sql = self._ask("reads", "POST", "/api/context/query", query)["rows"]
        by_rest = self._ask("reads", "GET", address)["revision"]
        if (by_sql, by_rest) != ([[2]], 2):
            raise WrongAnswer(f"a stale read of {mark}: {by_sql} by SQL, {by_rest} by REST")
        self.rounds += 1

    def _write(self, mark, revision, *request):
        self._written[mark] = {revision - 1, revision}
        try:
            record = self._ask("writes", *request)
        except Refused:
            self._written[mark] = {revision - 1}
            raise
        self._written[mark] = {revision}
        return record

    def _ask(self, kind, method, path, body=None):
        headers = {"Content-Type": "application/json", "Authorization": self.app.token}
        self.connection.request(method, path, body and json.dumps(body).encode(), headers)
        answer = self.connection.getresponse()
        content = answer.read()
        if request_id := answer.getheader("X-Context-Request-Id"):
            self._request_ids.append(request_id)
        elif answer.status == 200:
            raise WrongAnswer(f"{method} {path}: the answer has no request id")
        if not self._keep_alive:
            self.connection.close()
        if answer.status != 200:
            failure = {502: http.client.HTTPException, 503: Refused}.get(answer.status, WrongAnswer)
            raise failure(f"{method} {path}: {answer.status} {content[:200]}")
        self.counts[kind] += 1
        return json.loads(content)

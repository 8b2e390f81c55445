"""Readers and writers that run throughout an operation, on fresh and on kept-alive connections."""

import http.client
import json
import threading
import uuid
from collections import Counter

from support.deployment import PATIENCE, eventually
from support.lifecycle_app import NOTES, titles

# While nobody waits for them, clients pause this long, to leave the processor to the operation.
PACE_SECONDS = 0.15


class Traffic:
    """A context manager. No request is ever retried, and each failure is noted."""

    def __init__(self, port, auth=None):
        """With `auth`, there are readers too: of the record API and of SQL."""
        self.acknowledged = []
        self.unanswered = []
        self.failures = []
        self.done = Counter()
        self.request_ids = []
        self._port = port
        self._prefix = f"traffic {uuid.uuid4()} "
        self._headers = {"Content-Type": "application/json"} | (auth or {})
        self._ending = threading.Event()
        self._awaited = threading.Event()
        kinds = [self._write, self._list, self._sql] if auth else [self._write]
        self._threads = [
            threading.Thread(target=self._loop, args=(kind, keep_alive))
            for kind in kinds
            for keep_alive in (True, False)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.await_more()
        return self

    def __exit__(self, failure, *_):
        try:
            if not (failure or self._ending.is_set()):
                self.await_more()
        finally:
            self.end()

    def end(self):
        self._ending.set()
        self._awaited.set()
        for thread in self._threads:
            thread.join()

    def await_more(self, *, writes=True):
        """Waits until every client has had a few more good answers."""
        before = self.done.copy()

        def progressed():
            keys = [key for key in self.done if writes or key[0] != "_write"]
            started = len(self.done) == len(self._threads)
            return started and all(self.done[key] >= before[key] + 2 for key in keys)

        self._awaited.set()
        eventually(progressed, f"traffic to flow; so far it has failed with {self.failures[:3]}")
        self._awaited.clear()

    def check_writes(self, data_dir):
        """Every acknowledged write is there once, and no refused one is there at all."""
        stored = Counter(title for title in titles(data_dir) if title.startswith(self._prefix))
        assert all(count == 1 for count in stored.values())
        assert stored.keys() - set(self.unanswered) == set(self.acknowledged)

    def _loop(self, kind, keep_alive):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=PATIENCE)
        while not self._ending.is_set():
            try:
                kind(connection)
                self.done[kind.__name__, keep_alive] += 1
            except (OSError, http.client.HTTPException, AssertionError) as error:
                self.failures.append((kind.__name__, keep_alive, repr(error)))
                connection.close()
            if not keep_alive:
                connection.close()
            self._awaited.wait(PACE_SECONDS)
            self._ending.wait(0.02)
        connection.close()

    def _ask(self, connection, path, body=None):
        content = body and json.dumps(body).encode()
        connection.request("POST" if body else "GET", path, content, self._headers)
        answer = connection.getresponse()
        self.request_ids.append(answer.getheader("X-Context-Request-Id"))
        return answer.status, answer.read()

    def _write(self, connection):
        title = f"{self._prefix}{uuid.uuid4()}"
        self.unanswered.append(title)
        status, body = self._ask(connection, NOTES, {"title": title})
        if status != 502:
            self.unanswered.remove(title)
        assert status == 200, (status, body)
        self.acknowledged.append(title)

    def _list(self, connection):
        status, body = self._ask(connection, f"{NOTES}?perPage=1")
        assert status == 200, (status, body)

    def _sql(self, connection):
        sql = {"sql": "SELECT count(*) FROM notes"}
        status, body = self._ask(connection, "/api/context/query", sql)
        assert status == 200, (status, body)

"""Keeps the clients going. A request may fail only while its app's worker is being killed."""

import contextlib
import threading
import time
from collections import Counter, defaultdict

from support.deployment import eventually
from support.soak.clients import EXCUSABLE, Ledger, clients_of

RETRY_SECONDS = 0.1


class Load:
    def __init__(self, site, apps, pace):
        self._pace = pace
        self.failures = []
        self.counts = Counter()
        self.ledgers = defaultdict(Ledger)
        self._site = site
        self._excused = set()
        self._is_ending = False
        self._wanted = Counter()
        self._changed = threading.Condition()
        self._clients = [
            client
            for app in apps
            for client in clients_of(app, site.port(app.name), self.ledgers[app.name])
        ]
        self._threads = [threading.Thread(target=self._run, args=[c]) for c in self._clients]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        with self._changed:
            self._is_ending = True
            self._changed.notify_all()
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
        owed, spool = self.ledgers[name].owed_traces, self._site.data(name) / "traces.jsonl"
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
        wanted = Counter({client: client.rounds + rounds for client in self._clients})
        with self._changed:
            self._wanted = wanted
            self._changed.notify_all()
        eventually(
            lambda: all(client.rounds >= count for client, count in wanted.items()),
            f"every client to get through; failures so far: {self.failures[:3]}",
        )

    def _run(self, client):
        with contextlib.closing(client.connection):
            while self._await_turn(client):
                try:
                    client.take_round()
                    client.rounds += 1
                except Exception as error:
                    client.connection.close()
                    time.sleep(RETRY_SECONDS)
                    if isinstance(error, EXCUSABLE) and client.app.name in self._excused:
                        client.counts["cut off by a kill"] += 1
                    else:
                        self.failures.append(f"{client.app.name}: a request failed: {error!r}")

    def _await_turn(self, client):
        """A client keeps its pace unless the soak waits for it. Returns False at the end."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._is_ending or client.rounds < self._wanted[client], self._pace
            )
            return not self._is_ending

"""Runs builds that outlast their request, for apps with `snapshot.background`."""

import threading
from collections.abc import Callable

import apsw

from pcx_worker.log import log
from pcx_worker.reads import errors


class Builders:
    def __init__(self, count: int) -> None:
        self.last_errors: dict[str, str] = {}
        self._slots = threading.Semaphore(count)
        self._mutex = threading.Lock()
        self._running: dict[str, threading.Event] = {}

    def start(self, account: str, build: Callable[[], object]) -> threading.Event:
        """Starts the account's build unless one is running. The event is set when it ends."""
        with self._mutex:
            if account not in self._running:
                thread = threading.Thread(
                    target=self._run, args=(account, build), name="snapshot-build", daemon=True
                )
                thread.start()
                self._running[account] = threading.Event()
            return self._running[account]

    def _run(self, account: str, build: Callable[[], object]) -> None:
        try:
            with self._slots:
                build()
            self.last_errors.pop(account, None)
        except (errors.DeadlinePassed, apsw.InterruptError):
            self.last_errors[account] = "build_timeout"
        except (errors.OverLimit, errors.NoRoom):
            self.last_errors[account] = "storage_budget"
        except Exception:
            log.exception("cannot build a snapshot", auth=account)
            self.last_errors[account] = "build_failed"
        finally:
            with self._mutex:
                self._running.pop(account).set()

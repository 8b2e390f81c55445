"""The app's `store()`, `logger()`, `cron()` and `txInfo()`."""

import threading
from collections.abc import Sequence
from typing import Any

from pcx_worker.cron import Cron, Job
from pcx_worker.js.engine.coercion import to_text
from pcx_worker.js.engine.host import Host, View, live, names
from pcx_worker.js.engine.pool import Pool
from pcx_worker.js.engine.vm import Function, as_handler
from pcx_worker.js.engine.watchdog import JOB_TIME_FACTOR
from pcx_worker.js.stdlib.data import plain, to_string
from pcx_worker.js.stdlib.errors import error_text
from pcx_worker.log import log
from pcx_worker.store.transaction import Transaction

# Scripts run on many threads, and count with `setFunc`.
_store_lock = threading.RLock()


class Store(View[dict[str, Any]]):
    js_label = "store()"
    js_missing = names("unmarshalJSON")

    def js_json(self) -> object:
        return plain(self.target.copy())

    def get(self, key: str) -> object:
        return live(self.target.get(key))

    def get_ok(self, key: str) -> list[object]:
        return [self.get(key), self.has(key)]

    def get_all(self) -> dict[str, Any]:
        return self.target.copy()

    def keys(self) -> list[str]:
        return list(self.target)

    def values(self) -> list[Any]:
        return list(self.target.values())

    def has(self, key: str) -> bool:
        return key in self.target

    def length(self) -> int:
        return len(self.target)

    def set(self, key: str, value: Any) -> None:
        with _store_lock:
            self.target[key] = value

    def set_func(self, key: str, change: Function) -> None:
        with _store_lock:
            self.target[key] = change(self.get(key))

    def get_or_set(self, key: str, create: Function) -> object:
        with _store_lock:
            if key not in self.target:
                self.target[key] = create()
            return self.get(key)

    def set_if_less_than_limit(self, key: str, value: Any, most: int) -> bool:
        with _store_lock:
            if fits := key in self.target or len(self.target) < most:
                self.target[key] = value
            return fits

    def remove(self, key: str) -> None:
        with _store_lock:
            self.target.pop(key, None)

    def remove_all(self) -> None:
        self.reset({})

    def reset(self, values: dict[str, Any]) -> None:
        with _store_lock:
            self.target.clear()
            self.target.update(values)

    def marshal_json(self) -> bytes:
        return to_string(self.js_json()).encode()


class Logger(Host):
    """Writes to the worker's log. The script's keys go under `data`, clear of the log's own."""

    js_label = "logger()"
    js_missing = names(
        "debugContext enabled errorContext handler infoContext log logAttrs warnContext"
    )

    def __init__(self, facts: dict[str, Any], prefix: str = "") -> None:
        self.facts = facts
        self.prefix = prefix

    def debug(self, message: str, *pairs: Any) -> None:
        log.debug(message, data=self._with(pairs))

    def info(self, message: str, *pairs: Any) -> None:
        log.info(message, data=self._with(pairs))

    def warn(self, message: str, *pairs: Any) -> None:
        log.warning(message, data=self._with(pairs))

    def error(self, message: str, *pairs: Any) -> None:
        log.error(message, data=self._with(pairs))

    def with_(self, *pairs: Any) -> Host:
        return Logger(self._with(pairs), self.prefix)

    def with_group(self, name: str) -> Host:
        return Logger(self.facts, f"{self.prefix}{name}.")

    def _with(self, pairs: Sequence[Any]) -> dict[str, Any]:
        if len(pairs) % 2:
            pairs = [*pairs[:-1], "!BADKEY", pairs[-1]]
        return self.facts | {
            self.prefix + to_text(key): _logged(value)
            for key, value in zip(pairs[::2], pairs[1::2], strict=True)
        }


def _logged(value: object) -> object:
    # A caught GoError arrives as an object that holds the error as its value.
    error = value.get("value") if isinstance(value, dict) else value
    return error_text(error) if isinstance(error, BaseException) else plain(value)


class JobView(View[Job]):
    js_label = "job"
    js_missing = names("marshalJSON")

    def js_json(self) -> object:
        return {"id": self.id(), "expression": self.expression()}

    def id(self) -> str:
        return self.target.name

    def expression(self) -> str:
        return self.target.schedule

    def run(self) -> None:
        self.target.action()


class CronView(View[Cron]):
    js_label = "cron()"
    js_missing = names("hasStarted setInterval setTimezone start stop")
    js_expected = (ValueError,)

    def __init__(self, target: Cron, pool: Pool) -> None:
        super().__init__(target)
        self.pool = pool

    def add(self, name: str, schedule: str, job: Function | str) -> None:
        handler = as_handler(job)
        label = f"job {name} at {handler.source}"
        self.target.add(name, schedule, lambda: self.pool.run(label, handler, (), JOB_TIME_FACTOR))

    must_add = add

    def remove(self, name: str) -> None:
        self.target.remove(name)

    def remove_all(self) -> None:
        self.target.jobs.clear()

    def jobs(self) -> list[Host]:
        return [JobView(job) for job in list(self.target.jobs.values())]

    def total(self) -> int:
        return len(self.target.jobs)


class TransactionView(View[Transaction]):
    def on_complete(self, callback: Function) -> None:
        """Registers a callback, which gets the error that ended the transaction, or null."""
        callback.keep()
        self.target.after_commit(lambda: callback(None))
        self.target.after_rollback(callback)

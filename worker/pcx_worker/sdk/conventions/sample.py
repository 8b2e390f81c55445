"""A helper for writing an app's sample data."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from pcx_worker.app import App
from pcx_worker.records.actor import ACCOUNTS, acting_as
from pcx_worker.records.record import Record
from pcx_worker.values.convert import random_string, to_date

_ID_LENGTH = 15
_PASSWORD_LENGTH = 16


class Sample:
    """Writes through the app's hooks, with ids that examples can quote: `issues000000001`."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._counts: Counter[str] = Counter()
        self._logins: list[dict[str, str]] = []

    def account(self, name: str, role: str) -> Record:
        """Create a verified account at example.com, with a generated password."""
        email, password = f"{name.split()[0].lower()}@example.com", random_string(_PASSWORD_LENGTH)
        self._logins.append({"email": email, "password": password, "role": role})
        return self.add(None, ACCOUNTS, email=email, password=password, name=name, verified=True)

    def add(self, actor: Record | None, collection: str, /, **values: Any) -> Record:
        """Create a record as `actor`. A value that is a record stands for its id."""
        self._counts[collection] += 1
        prefix = collection.replace("_", "")[: _ID_LENGTH - 3]
        record_id = prefix + str(self._counts[collection]).zfill(_ID_LENGTH - len(prefix))
        with acting_as(actor):
            return self._app.create(collection, {"id": record_id, **_plain(values)})

    def change(self, actor: Record | None, record: Record, /, **values: Any) -> Record:
        stored = self._app.find_record(record.collection, record.id)
        stored.update(_plain(values))
        with acting_as(actor):
            self._app.save(stored)
        return stored

    def day(self, offset: float) -> str:
        """The date that many days from today, so that the data never looks stale."""
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        return to_date(today + timedelta(days=offset))

    def result(self, query: str) -> dict[str, Any]:
        """The value for `load` to return: the logins, and a first query to try."""
        return {"accounts": self._logins, "query": " ".join(query.split())}


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {name: _ids(value) for name, value in values.items()}


def _ids(value: Any) -> Any:
    if isinstance(value, list):
        return [_ids(item) for item in value]
    return value.id if isinstance(value, Record) else value

"""Stand-ins for the one-time codes of addresses that have no account. They are kept in memory."""

import threading
import time
from collections import OrderedDict
from typing import NamedTuple

from pcx_worker.access.grant_store import digest
from pcx_worker.app import App
from pcx_worker.auth import otp
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record

# A decoy that is pushed out before it expires meets no limit, and so shows that it was one.
MAX_DECOYS = 50_000


class _Decoy(NamedTuple):
    collection_id: str
    owner: str
    hashed: str
    created: str
    expires: float


class Decoys:
    def __init__(self) -> None:
        self._by_id: OrderedDict[str, _Decoy] = OrderedDict()
        self._ids_of: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def issue(self, app: App, collection: Collection, email: str, code: str) -> str:
        """The id of a new decoy, or of the newest if the address has as many as it may."""
        # As for an account, the case of ASCII letters does not matter.
        owner = digest(f"{collection.id} {email.encode().lower().decode()}")
        fresh, now = otp.prepare(app, collection, owner, code), time.time()
        with self._lock:
            live = [each for each in self._ids_of.get(owner, ()) if self._by_id[each].expires > now]
            if len(live) >= otp.MAX_LIVE_CODES:
                return live[-1]
            hashed, created = fresh.columns["password"], fresh.columns["created"]
            expires = now + collection.otp.duration
            self._by_id[fresh.id] = _Decoy(collection.id, owner, hashed, created, expires)
            self._ids_of.setdefault(owner, []).append(fresh.id)
            self._prune(now)
        return fresh.id

    def find(self, app: App, code_id: str) -> Record | None:
        """The decoy as an unsaved `_otps` record."""
        if (decoy := self._by_id.get(code_id)) is None:
            return None
        values = {"id": code_id, "collectionRef": decoy.collection_id, "recordRef": decoy.owner}
        code = app.new_record(otp.OTPS, values)
        code.set_raw("password", decoy.hashed)
        code.set_raw("created", decoy.created)
        return code

    def _prune(self, now: float) -> None:
        while len(self._by_id) > MAX_DECOYS or next(iter(self._by_id.values())).expires < now:
            code_id, oldest = self._by_id.popitem(last=False)
            self._ids_of[oldest.owner].remove(code_id)
            if not self._ids_of[oldest.owner]:
                del self._ids_of[oldest.owner]

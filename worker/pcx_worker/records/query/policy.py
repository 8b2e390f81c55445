"""`app.policy`: answers who sees what in a filtered app, for hooks and for the record API."""

from collections.abc import Callable

from pcx_worker.errors import OperationError
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import FileField
from pcx_worker.records.filters.joins import TRUE
from pcx_worker.records.filters.policy import REQUESTER, Policy, TablePolicy
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.store.database import Database


class AppPolicy:
    """Asks the sets and filters of pocketcontext.json. In a transaction, it sees its writes."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.current: Callable[[], Policy | None] = lambda: None
        """Internal. Gives the policy, or None for an app without filters."""
        self._guests: tuple[Policy, Policy] | None = None

    def has(self, account_id: str, set_name: str, value: str | None = None) -> bool:
        """Whether the account's set holds `value`. Without one, whether it holds anything."""
        policy = self.current()
        if policy is None or set_name not in policy.sets:
            raise OperationError(f"snapshot.sets has no set {set_name!r}")
        select = f"SELECT 1 FROM (\n{policy.sets[set_name]}\n)"
        if value is not None:
            select = (
                f"WITH `the set`(value) AS (\n{policy.sets[set_name]}\n) "
                "SELECT 1 FROM `the set` WHERE value = :value"
            )
        return self._finds(select, account_id, value)

    def sees(self, account_id: str, record: Record) -> bool:
        """Whether its table's filter shows the record's stored row to the account."""
        policy, collection = self.current(), record.collection
        if policy is None or collection.id not in policy.tables:
            raise OperationError(f"snapshot.filters has no filter for {collection.name}")
        rows = policy.tables[collection.id].rows(collection, one=True)
        return self._finds(f"SELECT 1 FROM {rows} WHERE id = :value", account_id, record.id)

    def enforced_on(self, info: RequestInfo | None) -> Policy | None:
        """Internal. The policy that binds a request. None binds superusers and the app's code."""
        if info is None or info.has_superuser_auth:
            return None
        policy = self.current()
        if policy is None or not policy.is_enforced:
            return None
        if info.auth and info.auth.collection.id == policy.auth_collection_id:
            return policy
        guests = self._guests
        if guests is None or guests[0] is not policy:
            guests = self._guests = policy, policy.for_guests()
        return guests[1]

    def table(self, collection: Collection, info: RequestInfo | None) -> TablePolicy | None:
        """Internal. What the request may see of a collection, if the policy decides that."""
        policy = self.enforced_on(info)
        return policy.tables.get(collection.id) if policy else None

    def protects(self, collection: Collection, field: FileField) -> bool:
        """Internal. Whether a file needs a token: its field or an enforced policy says so."""
        policy = self.current()
        shown = policy.tables.get(collection.id) if policy and policy.is_enforced else None
        return field.protected or bool(
            shown and not (shown.predicate == TRUE and shown.lists(field.name))
        )

    def withheld_columns(self, collection: Collection) -> list[str]:
        """Internal. The columns that an enforced policy shows to no account."""
        table = self.table(collection, RequestInfo())
        return table.unlisted(collection) if table else []

    def _finds(self, select: str, account_id: str, value: str | None) -> bool:
        # A guest's empty id would equal every empty relation.
        if not account_id:
            return False
        with self._db.reading() as connection:
            bindings = {REQUESTER: account_id, "value": value}
            return bool(connection.execute(f"{select} LIMIT 1", bindings).fetchall())

"""Which account an assertion's subject gets, and which assertions have been used.

The two tables are the Go server's, so a moved data folder keeps its bindings.
"""

import math
import time

import apsw

from pcx_worker.access.assertions import Assertion
from pcx_worker.access.disabled import is_disabled
from pcx_worker.app import App
from pcx_worker.auth.linking import find_all_by_address
from pcx_worker.config.model import IdentityConfig
from pcx_worker.errors import OperationError
from pcx_worker.records.actor import ACCOUNTS
from pcx_worker.records.record import Record

BINDINGS = "_context_identity_bindings"
REPLAYS = "_context_identity_replays"
MAX_NAME_BYTES = 200
_CREATE = f"""
    CREATE TABLE IF NOT EXISTS {BINDINGS} (
        issuer TEXT NOT NULL, subject TEXT NOT NULL, record_id TEXT NOT NULL,
        PRIMARY KEY (issuer, subject), UNIQUE (issuer, record_id)
    );
    CREATE TABLE IF NOT EXISTS {REPLAYS} (
        issuer TEXT NOT NULL, jti TEXT NOT NULL, expires INTEGER NOT NULL,
        PRIMARY KEY (issuer, jti)
    );
"""


def has_tables(connection: apsw.Connection) -> bool:
    count = "SELECT count(*) = 2 FROM sqlite_schema WHERE name IN (?, ?)"
    return bool(connection.execute(count, (BINDINGS, REPLAYS)).get)


def create_tables(connection: apsw.Connection) -> None:
    connection.execute(_CREATE)


def spend(connection: apsw.Connection, config: IdentityConfig, assertion: Assertion) -> None:
    """Note that the assertion is used. Raises OperationError if it was before, or has expired."""
    # The request may have waited for the connection, while the note of its first use was dropped.
    if assertion.exp <= (now := time.time()):
        raise OperationError("it has expired")
    connection.execute(f"DELETE FROM {REPLAYS} WHERE expires < ?", (int(now),))
    row = config.issuer, assertion.jti, math.ceil(assertion.exp)
    connection.execute(f"INSERT OR IGNORE INTO {REPLAYS} VALUES (?, ?, ?)", row)
    if not connection.changes():
        raise OperationError("it has been used before")


def admit(
    app: App, connection: apsw.Connection, config: IdentityConfig, assertion: Assertion
) -> Record:
    """The subject's account, which its first login binds. Raises OperationError if it gets none."""
    key = config.issuer, assertion.sub
    bound = connection.execute(
        f"SELECT record_id FROM {BINDINGS} WHERE issuer = ? AND subject = ?", key
    ).get
    found = find_all_by_address(app, app.collections.require(ACCOUNTS), assertion.email)
    if len(found) > 1:
        raise OperationError("two accounts have this address, in different capitals")
    if bound is not None and [each.id for each in found] != [bound]:
        raise OperationError(f"the subject is bound to the account {bound}, not to this address")
    if not (found or config.allow_provisioning):
        raise OperationError("no account has this address, and allowProvisioning is off")
    record = found[0] if found else _provision(app, assertion)
    if is_disabled(app, record) or not record["verified"]:
        raise OperationError(f"the account {record.id} is disabled or not verified")
    if bound is None:
        connection.execute(f"INSERT OR IGNORE INTO {BINDINGS} VALUES (?, ?, ?)", (*key, record.id))
        if not connection.changes():
            raise OperationError(f"the account {record.id} is bound to another subject")
    return record


def _provision(app: App, assertion: Assertion) -> Record:
    record = app.new_record(ACCOUNTS, {"email": assertion.email, "verified": True})
    record.discard_password()
    if record.collection.field("name"):
        name = (assertion.name or "").strip()
        fits = 0 < len(name.encode()) <= MAX_NAME_BYTES
        record["name"] = name if fits else assertion.email.partition("@")[0]
    app.save(record)
    return record

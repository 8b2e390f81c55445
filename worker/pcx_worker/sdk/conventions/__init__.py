"""Rules that many apps share. An app opts in to each with a line.

docs/apps.md is the reference.
"""

from pcx_worker.records.actor import acting_as
from pcx_worker.sdk.conventions.accounts import (
    accounts,
    by_address,
    create_accounts,
    drop_accounts,
    handover,
    verified_account,
)
from pcx_worker.sdk.conventions.audit import (
    add_grant_to_audit_log,
    audit,
    create_audit_log,
    remove_grant_from_audit_log,
)
from pcx_worker.sdk.conventions.files import hashed_file, hashed_file_fields
from pcx_worker.sdk.conventions.integrity import (
    acyclic,
    append_only,
    defaults,
    exactly_one,
    immutable,
    no_deletes,
    transitions,
)
from pcx_worker.sdk.conventions.money import amount_field, currencies, currency_field, total
from pcx_worker.sdk.conventions.requests import accept, inherited, owned, server_set, strict
from pcx_worker.sdk.conventions.sample import Sample
from pcx_worker.sdk.conventions.schema import (
    BY_POLICY,
    SIGNED_IN,
    account_field,
    allow,
    configure,
    create_collection,
    drop_collections,
    having,
    relation_field,
)
from pcx_worker.sdk.conventions.tracking import (
    attribution,
    attribution_fields,
    revisions,
    tracked,
    tracked_fields,
)
from pcx_worker.sdk.conventions.writes import (
    Write,
    after_save,
    before_save,
    guard,
    invariant,
    permit,
    require,
)

__all__ = [
    "BY_POLICY",
    "SIGNED_IN",
    "Sample",
    "Write",
    "accept",
    "account_field",
    "accounts",
    "acting_as",
    "acyclic",
    "add_grant_to_audit_log",
    "after_save",
    "allow",
    "amount_field",
    "append_only",
    "attribution",
    "attribution_fields",
    "audit",
    "before_save",
    "by_address",
    "configure",
    "create_accounts",
    "create_audit_log",
    "create_collection",
    "currencies",
    "currency_field",
    "defaults",
    "drop_accounts",
    "drop_collections",
    "exactly_one",
    "guard",
    "handover",
    "hashed_file",
    "hashed_file_fields",
    "having",
    "immutable",
    "inherited",
    "invariant",
    "no_deletes",
    "owned",
    "permit",
    "relation_field",
    "remove_grant_from_audit_log",
    "require",
    "revisions",
    "server_set",
    "strict",
    "total",
    "tracked",
    "tracked_fields",
    "transitions",
    "verified_account",
]

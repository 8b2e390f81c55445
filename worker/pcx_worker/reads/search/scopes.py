"""A scope: a record whose JSON object lists, as its values, the records to search."""

import json

from pcx_worker.reads.search.limits import MAX_ID_BYTES, MAX_SCOPE_BYTES, MAX_SCOPE_MEMBERS


class _Pairs(list[tuple[str, object]]):
    pass


def members_of(stored: object) -> frozenset[str]:
    """Raises ValueError."""
    if not isinstance(stored, bytes) or len(stored) > MAX_SCOPE_BYTES:
        raise ValueError(f"the scope is empty or larger than {MAX_SCOPE_BYTES} bytes")
    try:
        pairs = json.loads(stored.decode(), object_pairs_hook=_Pairs)
    except RecursionError:
        pairs = None
    if not isinstance(pairs, _Pairs) or len(pairs) > MAX_SCOPE_MEMBERS:
        raise ValueError(f"the scope is not an object of at most {MAX_SCOPE_MEMBERS} members")
    if len({key for key, _ in pairs}) < len(pairs):
        raise ValueError("the scope repeats a key")
    return frozenset(_identifier(value) for key, value in pairs if _identifier(key))


def _identifier(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value.encode()) <= MAX_ID_BYTES:
        raise ValueError(f"the scope's keys and values must be text of 1 to {MAX_ID_BYTES} bytes")
    return value

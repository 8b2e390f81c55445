"""Record ids chosen by the client."""

import hashlib
import json
import os

_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789"
_LENGTH = 15


def random_id() -> str:
    return _from_bytes(os.urandom(32))


def derived_id(*key: str) -> str:
    """An id that depends only on the key, which makes a create safe to repeat."""
    return _from_bytes(hashlib.sha256(json.dumps(key).encode()).digest())


def _from_bytes(seed: bytes) -> str:
    number, base = int.from_bytes(seed), len(_ALPHABET)
    return "".join(_ALPHABET[number // base**place % base] for place in range(_LENGTH))

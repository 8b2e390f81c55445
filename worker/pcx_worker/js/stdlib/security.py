"""`$security`: hashes, random text, tokens and encryption."""

import base64
import hashlib
import hmac
import secrets
import time
import warnings
from typing import Any

from pcx_worker.errors import OperationError
from pcx_worker.js.engine.binary import as_bytes, as_text
from pcx_worker.js.engine.host import Host
from pcx_worker.js.stdlib.data import plain
from pcx_worker.values import patterns
from pcx_worker.values.convert import random_string

NONCE_BYTES = 12


class Security(Host):
    js_label = "$security"
    js_expected = (ValueError,)

    def md5(self, text: str) -> str:
        return hashlib.md5(as_bytes(text), usedforsecurity=False).hexdigest()

    def sha256(self, text: str) -> str:
        return hashlib.sha256(as_bytes(text)).hexdigest()

    def sha512(self, text: str) -> str:
        return hashlib.sha512(as_bytes(text)).hexdigest()

    def hs256(self, text: str, secret: str) -> str:
        return hmac.digest(as_bytes(secret), as_bytes(text), "sha256").hex()

    def hs512(self, text: str, secret: str) -> str:
        return hmac.digest(as_bytes(secret), as_bytes(text), "sha512").hex()

    def equal(self, first: str, second: str) -> bool:
        return hmac.compare_digest(as_bytes(first), as_bytes(second))

    def random_string(self, length: int) -> str:
        return random_string(max(length, 0))

    def random_string_with_alphabet(self, length: int, alphabet: str) -> str:
        return random_string(max(length, 0), alphabet)

    pseudorandom_string = random_string
    pseudorandom_string_with_alphabet = random_string_with_alphabet

    def random_string_by_regex(self, pattern: str) -> str:
        return patterns.generate(pattern)

    def create_jwt(self, claims: dict[str, Any], key: str, seconds: int) -> str:
        import jwt

        # The script chose the key, and PocketBase takes one of any length.
        with warnings.catch_warnings(action="ignore"):
            return jwt.encode({"exp": int(time.time()) + seconds, **plain(claims)}, key, "HS256")

    def parse_jwt(self, token: str, key: str) -> dict[str, Any]:
        return _claims(token, key)

    def parse_unverified_jwt(self, token: str) -> dict[str, Any]:
        return _claims(token, None)

    def encrypt(self, content: bytes, key: str) -> str:
        """Encrypts with AES-GCM, and returns the nonce and the ciphertext in base64."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = secrets.token_bytes(NONCE_BYTES)
        return base64.b64encode(nonce + AESGCM(key.encode()).encrypt(nonce, content, None)).decode()

    def decrypt(self, text: str, key: str) -> str:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        sealed = base64.b64decode(text, validate=True)
        try:
            content = AESGCM(key.encode()).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], None)
        except InvalidTag:
            raise OperationError("cipher: message authentication failed") from None
        return as_text(content)


def _claims(token: str, key: str | None) -> dict[str, Any]:
    import jwt

    checks: Any = {f"verify_{claim}": claim in "exp nbf" for claim in ("exp", "nbf", "iat")}
    checks |= {f"verify_{claim}": False for claim in ("aud", "sub", "jti")}
    checks["verify_signature"] = key is not None
    try:
        with warnings.catch_warnings(action="ignore"):
            return jwt.decode(token, key or "", ["HS256"], checks)
    except jwt.ExpiredSignatureError:
        raise OperationError("token has invalid claims: token is expired") from None
    except jwt.InvalidSignatureError:
        raise OperationError("token signature is invalid: signature is invalid") from None
    except jwt.PyJWTError as error:
        raise OperationError(f"token is malformed: {error}") from None

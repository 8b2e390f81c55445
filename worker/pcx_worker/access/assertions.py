"""Checks a hosted identity service's assertion: a short-lived JWT that says who a person is."""

import threading
import time
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from pcx_worker import outbound
from pcx_worker.config.model import IdentityConfig
from pcx_worker.errors import OperationError
from pcx_worker.values import formats

if TYPE_CHECKING:
    from jwt import PyJWK

MAX_ASSERTION_BYTES = 16_384
MAX_LIFE_SECONDS = 60
CLOCK_LEEWAY_SECONDS = 5
KEYS_PATH = "/.well-known/jwks.json"
MAX_KEYS_BYTES = 64 * 1024
FETCH_SECONDS = 5
KEYS_LAST_SECONDS = 300
REFETCH_SECONDS = 10
# Each of these lets a token choose its own key, or change how it is to be read.
_REFUSED_HEADERS = frozenset({"jku", "jwk", "x5u", "crit"})

_Name = Annotated[str, Meta(min_length=1, max_length=255)]


class Assertion(Struct, frozen=True):
    """The claims that a login uses."""

    sub: _Name
    jti: Annotated[str, Meta(min_length=16, max_length=255)]
    aud: str | tuple[str]
    iat: float
    exp: float
    email: Annotated[str, Meta(max_length=254)]
    email_verified: bool
    hd: str
    name: str | None = None


class _Key(Struct):
    kty: Literal["RSA"]
    alg: Literal["RS256"]
    use: Literal["sig"]
    kid: _Name
    n: str
    e: str


class _KeySet(Struct):
    keys: Annotated[list[_Key], Meta(min_length=1, max_length=16)]


class IssuerKeys:
    """The issuer's public keys, fetched when they are needed."""

    def __init__(self, issuer: str) -> None:
        self._url = issuer + KEYS_PATH
        self._fetching = threading.Lock()
        self._known: tuple[dict[str, PyJWK], float] = {}, 0.0
        """The keys by id, and the time until which they may be used."""
        self._next_fetch = 0.0
        self._failure = ""

    def get(self, key_id: str) -> "PyJWK":
        """Raises OperationError if the issuer does not publish the key now."""
        if key := self._find(key_id):
            return key
        with self._fetching:
            # Anyone can send an unknown id, which must not become a flood of requests.
            if not self._find(key_id) and (now := time.monotonic()) >= self._next_fetch:
                self._next_fetch = now + REFETCH_SECONDS
                try:
                    self._known, self._failure = (self._fetch(), now + KEYS_LAST_SECONDS), ""
                except OperationError as error:
                    self._failure = f"cannot use {self._url}: {error}"
            if key := self._find(key_id):
                return key
            raise OperationError(self._failure or "the issuer has no key with this kid")

    def _find(self, key_id: str) -> "PyJWK | None":
        keys, until = self._known
        return keys.get(key_id) if time.monotonic() < until else None

    def _fetch(self) -> "dict[str, PyJWK]":
        import jwt

        status, content = outbound.fetch("GET", self._url, MAX_KEYS_BYTES, FETCH_SECONDS)
        if status != 200:
            raise OperationError(f"it answered {status}")
        try:
            listed = msgspec.json.decode(content, type=_KeySet).keys
            keys = {each.kid: jwt.PyJWK(msgspec.to_builtins(each)) for each in listed}
        except (msgspec.DecodeError, jwt.PyJWTError, ValueError, RecursionError) as error:
            raise OperationError(str(error)) from None
        if len(keys) != len(listed):
            raise OperationError("two keys have one kid")
        if not all(2048 <= each.key.key_size <= 8192 for each in keys.values()):
            raise OperationError("a key does not have 2048 to 8192 bits")
        return keys


def verify(config: IdentityConfig, keys: IssuerKeys, token: str) -> Assertion:
    """The claims of a valid assertion. Otherwise it raises OperationError, with the cause."""
    import jwt

    if len(token) > MAX_ASSERTION_BYTES:
        raise OperationError(f"it is larger than {MAX_ASSERTION_BYTES} bytes")
    try:
        header = jwt.get_unverified_header(token)
        if header.get("alg") != "RS256" or not header.get("kid") or _REFUSED_HEADERS & set(header):
            raise OperationError("its header needs RS256 and kid, and no jku, jwk, x5u or crit")
        claims = jwt.decode(
            token,
            keys.get(header["kid"]),
            ["RS256"],
            audience=config.audience,
            issuer=[config.issuer],
            leeway=CLOCK_LEEWAY_SECONDS,
        )
        assertion = msgspec.convert(claims, Assertion)
    except (jwt.PyJWTError, msgspec.ValidationError, ValueError, TypeError, OverflowError) as error:
        raise OperationError(str(error)) from None
    if not 0 < assertion.exp - assertion.iat <= MAX_LIFE_SECONDS:
        raise OperationError(f"exp must be up to {MAX_LIFE_SECONDS} seconds after iat")
    if assertion.exp <= time.time():
        raise OperationError("it has expired")
    domain = assertion.email.partition("@")[2]
    is_member = domain.isascii() and domain.lower() == assertion.hd == config.workspace_domain
    if not (is_member and assertion.email_verified and formats.is_email(assertion.email)):
        raise OperationError(f"it is not for a verified address of {config.workspace_domain}")
    return assertion

"""OAuth clients: those that register (RFC 7591), and those whose id is the URL of their metadata.

All are public clients. They have no secret, and PKCE ties a code to the one that asked for it.
"""

import re
import time
from urllib.parse import urlsplit

import msgspec

from pcx_worker.access.grant_store import GrantStore, digest
from pcx_worker.access.grants import MAX_LABEL_LENGTH
from pcx_worker.api.oauth.documents import fetch_document
from pcx_worker.api.oauth.protocol import GRANT_TYPES, LOOPBACK_HOST, OAuthError
from pcx_worker.auth.throttle import Allowance
from pcx_worker.routing.event import RequestEvent

MAX_REDIRECT_URIS = 10
MAX_URI_LENGTH = 512
MAX_UNUSED_CLIENTS = 5000
"""Past this, the oldest are forgotten. One that a grant names is kept, even an ended grant."""
NEW_CLIENTS_PER_MINUTE = 120
DOCUMENT_SECONDS = 300
MAX_DOCUMENTS = 200

# Only characters that a browser and Python read alike: no backslash, user name or fragment.
_REST = r"(?:[/?][A-Za-z0-9._~:/?@!$&'()*+,;=%-]*)?"
_HTTPS = re.compile(rf"https://(?:[A-Za-z0-9.-]+|\[::1\])(?::([0-9]{{1,5}}))?{_REST}")
_LOOPBACK = re.compile(rf"(http://{LOOPBACK_HOST})(?::[0-9]{{1,5}})?({_REST})")

_allowance = Allowance("new OAuth clients", NEW_CLIENTS_PER_MINUTE, 60)
_documents: dict[str, tuple[float, "Client"]] = {}


class Client(msgspec.Struct, frozen=True):
    """A client. Its name is its own claim."""

    name: str
    redirect_uris: list[str]

    def redirects_to(self, uri: str) -> bool:
        """Whether the URI is registered. A program on the person's computer may use any port."""
        return _is_redirect_uri(uri) and _without_port(uri) in map(
            _without_port, self.redirect_uris
        )


class _Metadata(msgspec.Struct):
    redirect_uris: list[str] | None = None
    client_id: str | None = None
    client_name: str | None = None
    grant_types: list[str] | None = None
    response_types: list[str] | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None


def register(event: RequestEvent) -> dict[str, object]:
    """Register the client that the request describes, and return the answer of RFC 7591."""
    client, store = _client_of(_parse(event.request.body.read())), event.app.grants.store
    stored = msgspec.json.encode(client).decode()
    # Equal clients share an id, so that a vendor's many users take one row and no allowance.
    client_id = digest(stored)[:32]
    if _registered(store, client_id) is None:
        _allowance.spend(event)
        with store.transaction():
            store.write("INSERT OR IGNORE INTO clients VALUES (?, ?)", client_id, stored)
            store.write(
                "DELETE FROM clients WHERE rowid IN (SELECT rowid FROM clients WHERE "
                "id NOT IN (SELECT client FROM grants) ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                MAX_UNUSED_CLIENTS,
            )
    return {
        "client_id": client_id,
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


def find(event: RequestEvent, client_id: str) -> Client:
    """The client with this id. Raises OAuthError."""
    if has_document(client_id):
        return _from_document(event, client_id)
    if client := _registered(event.app.grants.store, client_id):
        return client
    raise OAuthError("invalid_client", "The client is not registered. Add the connector again.")


def is_known(store: GrantStore, client_id: str) -> bool:
    """Whether the id can be a client's. Nothing is fetched."""
    return has_document(client_id) or _registered(store, client_id) is not None


def has_document(client_id: str) -> bool:
    found = _HTTPS.fullmatch(client_id)
    if len(client_id) > MAX_URI_LENGTH or not found or not 0 < int(found[1] or 443) < 2**16:
        return False
    path = urlsplit(client_id).path
    return len(path) > 1 and not {".", ".."} & set(path.split("/"))


def is_local(uri: str) -> bool:
    return urlsplit(uri).hostname in ("localhost", "127.0.0.1", "::1")


def _registered(store: GrantStore, client_id: str) -> Client | None:
    found = store.rows("SELECT metadata FROM clients WHERE id = ?", client_id)
    return msgspec.json.decode(found[0][0], type=Client) if found else None


def _from_document(event: RequestEvent, url: str) -> Client:
    if (known := _documents.get(url)) and known[0] > time.monotonic():
        return known[1]
    _allowance.spend(event)
    metadata = _parse(fetch_document(url))
    if metadata.client_id != url:
        raise OAuthError("invalid_client", "The client's metadata has another client_id.")
    methods = metadata.token_endpoint_auth_methods_supported or []
    if "none" not in (metadata.token_endpoint_auth_method or "none", *methods):
        raise OAuthError("invalid_client", "The client must support the auth method none.")
    client = _client_of(metadata)
    if len(_documents) >= MAX_DOCUMENTS:
        _documents.clear()
    _documents[url] = time.monotonic() + DOCUMENT_SECONDS, client
    return client


def _parse(content: bytes) -> _Metadata:
    try:
        return msgspec.json.decode(content, type=_Metadata)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        problem = "The client's metadata is not a JSON object with the types of RFC 7591."
        raise OAuthError("invalid_client_metadata", problem) from None


def _client_of(metadata: _Metadata) -> Client:
    # Some clients list a scheme of their own beside URIs that will do.
    uris = [uri for uri in metadata.redirect_uris or () if _is_redirect_uri(uri)]
    if not 0 < len(uris) <= MAX_REDIRECT_URIS:
        problem = f"Give 1 to {MAX_REDIRECT_URIS} redirect URIs: HTTPS or loopback, no fragment."
        raise OAuthError("invalid_redirect_uri", problem)
    grant_types, response_types = metadata.grant_types, metadata.response_types
    if GRANT_TYPES[0] not in (grant_types or GRANT_TYPES) or "code" not in (
        response_types or ["code"]
    ):
        raise OAuthError("invalid_client_metadata", "Only the authorization code flow is offered.")
    # This drops line breaks, and the marks that would reverse the text around the name.
    name = "".join(filter(str.isprintable, " ".join((metadata.client_name or "").split())))
    return Client((name.strip() or urlsplit(uris[0]).netloc)[:MAX_LABEL_LENGTH], uris)


def _is_redirect_uri(uri: str) -> bool:
    return len(uri) <= MAX_URI_LENGTH and bool(_HTTPS.fullmatch(uri) or _LOOPBACK.fullmatch(uri))


def _without_port(uri: str) -> str:
    return found[1] + found[2] if (found := _LOOPBACK.fullmatch(uri)) else uri

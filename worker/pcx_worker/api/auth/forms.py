"""Reading and checking what the auth routes are sent."""

from typing import Any

from pcx_worker.errors import BadRequestError, ForbiddenError, NotFoundError, UnauthorizedError
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.settings import checks
from pcx_worker.values.convert import to_text

UNREADABLE = "An error occurred while loading the submitted data."
INVALID = "An error occurred while validating the submitted data."
NO_AUTH_COLLECTION = "Missing or invalid auth collection context."


class Form:
    """The body's values. As in PocketBase, the case of a key does not matter."""

    def __init__(self, event: RequestEvent) -> None:
        content_type = event.request.headers.get("content-type", "")
        self._is_json = "json" in content_type
        try:
            values = event.payload.values
        except BadRequestError as error:
            is_known = self._is_json or "form" in content_type
            raise BadRequestError(
                UNREADABLE if is_known else "Unsupported Content-Type."
            ) from error
        self._values = {key.lower(): value for key, value in values.items()}

    def text(self, key: str) -> str:
        value = self._values.get(key.lower())
        # A form has no types: its `12345678` was taken for a number, but may be a password.
        if not self._is_json and isinstance(value, int | float):
            return to_text(value)
        return str(self._typed(key, str))

    def integer(self, key: str) -> int:
        number: int = self._typed(key, int)
        if abs(number) >= 2**63:
            raise BadRequestError(UNREADABLE)
        return number

    def mapping(self, key: str) -> dict[str, Any]:
        return dict(self._typed(key, dict))

    def _typed(self, key: str, kind: type) -> Any:
        value = self._values.get(key.lower())
        if value is None:
            return kind()
        if type(value) is not kind:
            raise BadRequestError(UNREADABLE)
        return value


def validate(message: str = INVALID, /, **results: checks.Result) -> None:
    if errors := checks.found(results):
        raise BadRequestError(message, errors)


def read_email(event: RequestEvent) -> str:
    email = Form(event).text("email")
    validate(email=checks.email(email))
    return email


def auth_collection(event: RequestEvent) -> Collection:
    collection = _named_collection(event)
    if not collection.is_auth:
        raise NotFoundError(NO_AUTH_COLLECTION)
    return collection


def own_account(event: RequestEvent) -> Record:
    """The caller, who must belong to the collection in the path."""
    collection, caller = _named_collection(event), event.auth
    if caller is None:
        raise UnauthorizedError("The request requires valid record authorization token.")
    if caller.collection.id != collection.id:
        raise ForbiddenError(
            f"The request requires auth record from {caller.collection.name} collection."
        )
    return caller


def _named_collection(event: RequestEvent) -> Collection:
    if (collection := event.app.collections.get(event.request.params["collection"])) is None:
        raise NotFoundError("Missing or invalid collection context.")
    return collection

"""The errors that all layers share."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, ClassVar


class StartupError(Exception):
    """The worker cannot start. The text is for the operator and is shown with no traceback."""


class CommandError(StartupError):
    """A command, or a request of the supervisor's, failed. `code` is the control protocol's."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class OperationError(Exception):
    """An expected failure. Its text is for the log; the client gets a plain 400."""


class MissingError(OperationError, LookupError):
    """A lookup found no record or collection."""


class StorageError(OSError):
    """The bucket that holds the files failed. The text is for the log; the client gets 503."""


class FieldError(OperationError):
    """What is wrong with one value: a stable code, a sentence and the numbers behind it."""

    def __init__(self, code: str, message: str, params: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.params = params

    def export(self) -> dict[str, Any]:
        exported: dict[str, Any] = {"code": self.code, "message": as_sentence(self.message)}
        if self.params:
            exported["params"] = dict(self.params)
        return exported


class ValidationError(OperationError):
    """Field errors by name. A value may be a nested mapping of the same kind."""

    def __init__(self, errors: Mapping[str, Any]) -> None:
        super().__init__(_summarise(errors))
        self.errors = errors


class ApiError(Exception):
    """An answer with an error status, in PocketBase's shape."""

    def __init__(
        self,
        status: int,
        message: str = "",
        data: object = None,
        *,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.status = status
        self.message = as_sentence(message or _status_phrase(status))
        self.data = _export_errors(data)
        self.headers = headers or {}
        super().__init__(self.message)

    def export(self) -> dict[str, Any]:
        return {"data": self.data, "message": self.message, "status": self.status}


class _FixedStatusError(ApiError):
    STATUS: ClassVar[int]
    DEFAULT: ClassVar[str] = "Something went wrong while processing your request."

    def __init__(
        self, message: str = "", data: object = None, *, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(self.STATUS, message or self.DEFAULT, data, headers=headers)


class BadRequestError(_FixedStatusError):
    STATUS = 400


class UnauthorizedError(_FixedStatusError):
    STATUS = 401
    DEFAULT = "Missing or invalid authentication."


class ForbiddenError(_FixedStatusError):
    STATUS = 403
    DEFAULT = "You are not allowed to perform this request."


class NotFoundError(_FixedStatusError):
    STATUS = 404
    DEFAULT = "The requested resource wasn't found."


class ConflictError(_FixedStatusError):
    STATUS = 409
    DEFAULT = "The request conflicts with the current state of the record."


class TooManyRequestsError(_FixedStatusError):
    STATUS = 429
    DEFAULT = "Too Many Requests."


class InternalServerError(_FixedStatusError):
    STATUS = 500


class ShapedError(ApiError):
    """An error answer whose body is given whole, for routes with a shape of their own."""

    def __init__(
        self, status: int, body: Mapping[str, Any], *, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, str(body.get("message", "")), headers=headers)
        self.body = body

    def export(self) -> dict[str, Any]:
        return dict(self.body)


@contextmanager
def blaming(source: Path) -> Iterator[None]:
    """Turn an error in the app's code at `source` into a StartupError with its file and line."""
    try:
        yield
    except StartupError:
        raise
    except Exception as error:
        folder = source if source.is_dir() else source.parent
        place = str(source)
        for frame in traceback.extract_tb(error.__traceback__):
            if Path(frame.filename).parent == folder:
                place = f"{frame.filename}, line {frame.lineno}"
        kind = "" if isinstance(error, OperationError) else f"{type(error).__name__}: "
        notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
        raise StartupError(f"{place}: {kind}{error}{notes}") from error


def as_sentence(text: str) -> str:
    text = text.strip()
    if not text:
        return text
    return text[0].upper() + text[1:] + ("" if text[-1] in ".?!" else ".")


def _status_phrase(status: int) -> str:
    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return ""


def _export_errors(data: object) -> dict[str, Any]:
    """Export the field errors alone: any other value could show internal detail to a client."""
    if isinstance(data, ValidationError):
        data = data.errors
    if not isinstance(data, Mapping):
        return {}
    exported = {}
    for name, item in data.items():
        if isinstance(item, FieldError):
            exported[name] = item.export()
        elif isinstance(item, Mapping | ValidationError):
            exported[name] = _export_errors(item)
        else:
            exported[name] = {"code": "validation_invalid_value", "message": "Invalid value."}
    return exported


def _summarise(errors: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{name}: ({_summarise(item)})" if isinstance(item, Mapping) else f"{name}: {item}"
        for name, item in sorted(errors.items())
    )

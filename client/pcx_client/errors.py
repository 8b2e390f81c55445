"""The errors of a command, and the exit status of each."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

# The record API gives these without a cause, so as not to show what an account may not see.
_ADVICE = {
    "Failed to create record.": "The app's rules may not let your account create this record.",
    "The requested resource wasn't found.": (
        "Check the id with `pcx sql`: a key or a name is not one. "
        "Your account may also lack the right to do this."
    ),
    "Missing or invalid collection context.": "`pcx schema` lists the tables.",
    "The authorized record is not allowed to perform this action.": (
        "This needs another kind of account: a superuser, for one, cannot use `sql` or `schema`."
    ),
}


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    # 3 is left free: the older per-app clients use it for schema drift.
    CONFLICT = 4
    TRUNCATED = 5
    INTERRUPTED = 130


class CommandError(Exception):
    exit_status = Exit.FAILED


class UsageError(CommandError):
    exit_status = Exit.USAGE


class ConflictError(CommandError):
    exit_status = Exit.CONFLICT


class HttpError(CommandError):
    """The server answered with an error. `body` is its JSON object, or empty."""

    def __init__(self, status: int, body: dict[str, Any], retry_after: str | None = None) -> None:
        self.status = status
        self.body = body
        self.retry_after = retry_after
        # A batch answers 400 whatever its failed request got.
        statuses = {status, *(failure.get("status") for failure in self.batch_failures.values())}
        self.exit_status = Exit.CONFLICT if 409 in statuses else Exit.FAILED
        lines = [f"HTTP {status}: {body.get('message', 'the server gave no reason')}"]
        details = list(_details(body.get("data"), ""))
        if [message for _, message in details] == [body.get("message")]:
            lines, details = [f"HTTP {status}: {': '.join(details[0])}"], []
        lines += [f"  {path}: {message}" for path, message in details]
        if status == 401:
            lines.append(
                "The token is missing, expired, revoked or another app's."
                " Run `pcx login`, or mend PCX_TOKEN if that is set."
            )
        for failure in self.batch_failures.values() or [body]:
            if not failure.get("data") and (advice := _ADVICE.get(str(failure.get("message")))):
                lines.append(advice)
        super().__init__("\n".join(lines))

    @property
    def batch_failures(self) -> dict[int, dict[str, Any]]:
        """The error response of each failed request of a batch, by position."""
        try:
            requests = self.body["data"]["requests"]
            return {int(index): dict(failure["response"]) for index, failure in requests.items()}
        except (KeyError, TypeError, ValueError, AttributeError):
            return {}


def _details(data: object, prefix: str) -> Iterator[tuple[str, str]]:
    """Flatten PocketBase's nested validation errors to (path, message)."""
    for key, value in data.items() if isinstance(data, dict) else ():
        if not isinstance(value, dict):
            continue
        error = value["response"] if isinstance(value.get("response"), dict) else value
        if isinstance(error.get("message"), str):
            yield prefix + key, error["message"]
            yield from _details(error.get("data"), f"{prefix}{key}.")
        else:
            yield from _details(value, f"{prefix}{key}.")

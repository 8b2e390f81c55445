"""Fields that hold text."""

from typing import Any

import msgspec

from pcx_worker.errors import FieldError
from pcx_worker.records.fields.base import TEXT_COLUMN, Field, Modifier, blank
from pcx_worker.values import formats, patterns
from pcx_worker.values.convert import to_text

DEFAULT_TEXT_LENGTH = 5000
DEFAULT_EDITOR_SIZE = 5 * 1024 * 1024
BCRYPT_LENGTH = 71
# An id names a folder in storage, so it must be a safe file name on every system.
_UNSAFE_IN_IDS = "./\\|\"'`<>:?*%$\0\t\n\r "
_DEVICE_NAMES = {"CON", "PRN", "AUX", "NUL"} | {
    f"{port}{digit}" for port in ("COM", "LPT") for digit in range(1, 10)
}


class TextField(Field, kw_only=True, tag="text"):
    """A field that holds plain text."""

    type = "text"
    modifiers = ("autogenerate",)

    min: int = 0
    max: int = 0
    pattern: str = ""
    autogenerate_pattern: str = ""
    primary_key: bool = False

    @property
    def column_type(self) -> str:
        if self.primary_key:
            return "TEXT PRIMARY KEY DEFAULT ('r'||lower(hex(randomblob(7)))) NOT NULL"
        return TEXT_COLUMN

    def modify(self, column: Any, modifier: Modifier, raw: Any) -> str:
        pattern = self.autogenerate_pattern
        return to_text(raw) + (patterns.generate(pattern) if pattern else "")

    def validate(self, column: Any) -> None:
        value = self.read(column)
        if not value:
            if self.required or self.primary_key:
                raise blank()
            return
        most = self.max or DEFAULT_TEXT_LENGTH
        if len(value) < self.min:
            raise FieldError(
                "validation_min_text_constraint",
                f"Must be at least {self.min} character(s).",
                {"min": self.min},
            )
        if len(value) > most:
            raise FieldError(
                "validation_max_text_constraint",
                f"Must be no more than {most} character(s).",
                {"max": most},
            )
        _check_pattern(self.pattern, value)
        if self.primary_key and self.pattern != patterns.ID_PATTERN:
            _check_folder_name(value)


class EmailField(Field, kw_only=True, tag="email"):
    """A field that holds an email address."""

    type = "email"

    except_domains: list[str] = []
    only_domains: list[str] = []

    def check(self, value: str) -> None:
        if not formats.is_email(value):
            raise FieldError("validation_is_email", "Must be a valid email address.")
        if not _allows(self, value.rpartition("@")[2]):
            raise FieldError("validation_email_domain_not_allowed", "Email domain is not allowed.")


class URLField(Field, kw_only=True, tag="url"):
    """A field that holds a URL."""

    type = "url"

    except_domains: list[str] = []
    only_domains: list[str] = []

    def check(self, value: str) -> None:
        if not formats.is_url(value):
            raise FieldError("validation_invalid_url", "Must be a valid url.")
        if not _allows(self, formats.url_host(value)):
            raise FieldError("validation_url_domain_not_allowed", "Url domain is not allowed.")


class EditorField(Field, kw_only=True, tag="editor"):
    """A field that holds HTML."""

    type = "editor"

    max_size: int = 0
    convert_urls: bool = msgspec.field(default=False, name="convertURLs")

    @property
    def body_allowance(self) -> int:
        return self.max_size or DEFAULT_EDITOR_SIZE

    def check(self, value: str) -> None:
        if len(value.encode()) > self.body_allowance:
            raise FieldError(
                "validation_content_size_limit",
                f"The maximum allowed content size is {self.body_allowance} bytes.",
                {"maxSize": self.body_allowance},
            )


class PasswordField(Field, kw_only=True, tag="password"):
    """A field that holds a password's hash. The record keeps a new password until it is saved."""

    type = "password"

    min: int = 0
    max: int = 0
    cost: int = 0
    pattern: str = ""

    def read(self, column: Any) -> str:
        return ""

    def validate(self, column: Any) -> None:
        if self.required and not column:
            raise blank()

    def check(self, value: str) -> None:
        """Check a new password."""
        most = self.max or BCRYPT_LENGTH
        if len(value) < self.min:
            raise FieldError(
                "validation_min_text_constraint", f"Must be at least {self.min} character(s)."
            )
        if len(value) > most:
            raise FieldError(
                "validation_max_text_constraint", f"Must be less than {most} character(s)."
            )
        if len(value.encode()) > BCRYPT_LENGTH + 1:
            raise FieldError(
                "validation_invalid_value", f"Must be no more than {BCRYPT_LENGTH + 1} bytes."
            )
        _check_pattern(self.pattern, value)


def _allows(field: EmailField | URLField, domain: str) -> bool:
    listed = not field.only_domains or domain in field.only_domains
    return listed and domain not in field.except_domains


def _check_pattern(pattern: str, value: str) -> None:
    if pattern and not patterns.matches(pattern, value):
        raise FieldError("validation_invalid_format", "Invalid value format.")


def _check_folder_name(value: str) -> None:
    for character in _UNSAFE_IN_IDS:
        if character in value:
            raise FieldError(
                "validation_forbidden_pk_character",
                f"'{character}' is not a valid primary key character.",
                {"ch": character},
            )
    if value.upper() in _DEVICE_NAMES:
        raise FieldError(
            "validation_reserved_pk",
            f"The primary key '{value.upper()}' is reserved and cannot be used.",
            {"reserved": value.upper()},
        )

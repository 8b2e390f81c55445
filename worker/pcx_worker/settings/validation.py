"""Validation of the app's settings."""

import re
from typing import Any

from pcx_worker.errors import FieldError, ValidationError
from pcx_worker.records.schema.limits import LARGEST, between, required, unless
from pcx_worker.settings import checks
from pcx_worker.settings.checks import Result
from pcx_worker.settings.model import S3, SMTP, Batch, Meta, RateLimitRule, RateLimits, Settings
from pcx_worker.values import formats
from pcx_worker.values.networks import parse_network

AUDIENCES = ("@guest", "@auth")
_NO_S3_BACKUPS = "pcx does not keep its backups there; use the supervisor's offsite key."
_LABEL = re.compile(r"(\w+ )?/[\w/-]*|(\w+|\*):\w+|\w+", re.ASCII)
_HOST_NAME = re.compile(r"(\w[\w-]{0,62}\.)*\w[\w-]{0,62}\.?", re.ASCII)


def validate_settings(settings: Settings) -> None:
    backups = settings.backups
    errors = checks.found(
        {
            "meta": _meta(settings.meta),
            "smtp": _smtp(settings.smtp),
            "s3": _s3(settings.s3),
            "backups": {
                "cronMaxKeep": between(backups.cron_max_keep, 1),
                "s3": {"enabled": unless(not backups.s3.enabled, "unsupported", _NO_S3_BACKUPS)},
            },
            "batch": _batch(settings.batch),
            "logs": {
                "maxDataSize": between(settings.logs.max_data_size, 0),
                "minLevel": between(settings.logs.min_level, -LARGEST),
                "maxDays": between(settings.logs.max_days, 0),
            },
            "rateLimits": _rate_limits(settings.rate_limits),
            "superuserIPs": _networks(settings.superuser_ips),
        }
    )
    if errors:
        raise ValidationError(errors)


def _meta(meta: Meta) -> dict[str, Result]:
    is_colour = not meta.accent_color or re.fullmatch(r"#[0-9a-fA-F]{6}", meta.accent_color)
    return {
        "accentColor": unless(
            len(meta.accent_color.encode()) in (0, 7),
            "length_invalid",
            "The length must be exactly 7.",
            min=7,
            max=7,
        )
        or unless(is_colour, "is_hex_color", "Must be a valid hexadecimal color code."),
        "appName": checks.text(meta.app_name),
        "appURL": required(meta.app_url)
        or unless(formats.is_url(meta.app_url), "is_url", "Must be a valid URL."),
        "senderName": checks.text(meta.sender_name),
        "senderAddress": checks.email(meta.sender_address),
    }


def _smtp(smtp: SMTP) -> dict[str, Result]:
    return {
        "host": _required_if(smtp.enabled, smtp.host) or _host(smtp.host),
        "port": _required_if(smtp.enabled, smtp.port) or between(smtp.port, 0, 65535),
        "authMethod": checks.one_of(smtp.auth_method, ("LOGIN", "PLAIN")),
        "localName": _host(smtp.local_name),
    }


def _s3(s3: S3) -> dict[str, Result]:
    is_url = not s3.endpoint or formats.is_url(s3.endpoint)
    return {
        "endpoint": _required_if(s3.enabled, s3.endpoint)
        or unless(is_url, "is_url", "Must be a valid URL."),
        "bucket": _required_if(s3.enabled, s3.bucket),
        "region": _required_if(s3.enabled, s3.region),
        "accessKey": _required_if(s3.enabled, s3.access_key),
        "secret": _required_if(s3.enabled, s3.secret),
    }


def _batch(batch: Batch) -> dict[str, Result]:
    return {
        "maxRequests": _required_if(batch.enabled, batch.max_requests)
        or between(batch.max_requests, 0),
        "timeout": _required_if(batch.enabled, batch.timeout) or between(batch.timeout, 0),
        "maxBodySize": between(batch.max_body_size, 0),
    }


def _rate_limits(limits: RateLimits) -> dict[str, Any]:
    return {
        "rules": _required_if(limits.enabled, limits.rules)
        or _conflict(limits.rules)
        or {str(position): _rule(rule) for position, rule in enumerate(limits.rules)},
        "excludedIPs": _networks(limits.excluded_ips),
    }


def _rule(rule: RateLimitRule) -> dict[str, Result]:
    return {
        "label": required(rule.label)
        or unless(_LABEL.fullmatch(rule.label), "match_invalid", "Must be in a valid format."),
        "audience": checks.one_of(rule.audience, AUDIENCES),
        "duration": required(rule.duration) or between(rule.duration, 1),
        "maxRequests": required(rule.max_requests) or between(rule.max_requests, 1),
    }


def _conflict(rules: list[RateLimitRule]) -> dict[str, Any]:
    """Find rate limit rules that conflict.

    Two rules may share a label only if one is for guests and the other for accounts.
    """
    seen: dict[str, set[str]] = {}
    for position, rule in enumerate(rules):
        covered = {rule.audience} if rule.audience else set(AUDIENCES)
        if covered & seen.setdefault(rule.label, set()):
            error = FieldError(
                "validation_conflicting_rate_limit_rule",
                f"Rate limit rule configuration with label {rule.label} already exists"
                " or conflicts with another rule.",
                {"label": rule.label},
            )
            return {str(position): {"label": error}}
        seen[rule.label] |= covered
    return {}


def _networks(texts: list[str]) -> dict[str, Result]:
    # The misspelt code is PocketBase's.
    code, message = "invlaid_ip_or_subnet", "Invalid IP or CIDR subnet."
    return {
        str(position): required(text) or unless(parse_network(text), code, message)
        for position, text in enumerate(texts)
    }


def _host(text: str) -> Result:
    valid = not text or _HOST_NAME.fullmatch(text) or ("/" not in text and parse_network(text))
    return unless(valid, "is_host", "Must be a valid IP address or DNS name.")


def _required_if(condition: bool, value: object) -> Result:
    return required(value) if condition else None

"""The options of an auth collection, under PocketBase's names."""

from typing import Any

from msgspec import field

from pcx_worker.values.wire import Confidential


class _Options(Confidential, rename="camel"):
    pass


class EmailTemplate(_Options):
    """An email's subject and HTML body, with placeholders such as `{APP_NAME}`."""

    subject: str = ""
    body: str = ""


def _template(subject: str, *paragraphs: str) -> Any:
    body = "\n".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return lambda: EmailTemplate(subject, body)


def _link(action: str, label: str) -> str:
    return f'<a href="{{APP_URL}}/_/#/auth/{action}/{{TOKEN}}" rel="noopener">{label}</a>'


_NOT_YOU = "If this request was not yours, nothing needs to be done."


class AuthAlert(_Options):
    """Options of the email that reports a sign-in from a new place."""

    enabled: bool = True
    email_template: EmailTemplate = field(
        default_factory=_template(
            "New sign-in to {APP_NAME}",
            "Your {APP_NAME} account was used from a new place: {ALERT_INFO}",
            "If that was someone else, change your password now. Doing so ends every session.",
        )
    )


class TokenOptions(_Options):
    """The signing secret of one kind of token, and its lifetime in seconds."""

    secret: str = ""
    duration: int = 0


class OAuth2Provider(_Options):
    """One OAuth2 provider's credentials and endpoints."""

    name: str = ""
    client_id: str = ""
    client_secret: str = ""
    auth_url: str = field(default="", name="authURL")
    token_url: str = field(default="", name="tokenURL")
    user_info_url: str = field(default="", name="userInfoURL")
    display_name: str = ""
    pkce: bool | None = None
    extra: dict[str, Any] = {}


class MappedFields(_Options):
    """The record fields that receive the values of an OAuth2 profile."""

    id: str = ""
    name: str = ""
    username: str = ""
    avatar_url: str = field(default="", name="avatarURL")


class OAuth2(_Options):
    """Options of signing in through OAuth2 providers."""

    enabled: bool = False
    providers: list[OAuth2Provider] = []
    mapped_fields: MappedFields = field(default_factory=MappedFields)


class PasswordAuth(_Options):
    """Options of signing in with a password."""

    enabled: bool = True
    identity_fields: list[str] = field(default_factory=lambda: ["email"])


class MFA(_Options):
    """Options of multi-factor authentication."""

    enabled: bool = False
    duration: int = 600
    rule: str = ""


class OTP(_Options):
    """Options of signing in with an emailed one-time code."""

    enabled: bool = False
    duration: int = 180
    length: int = 8
    email_template: EmailTemplate = field(
        default_factory=_template(
            "Your {APP_NAME} sign-in code",
            "Sign in with this code: <strong>{OTP}</strong>",
            _NOT_YOU,
        )
    )


TOKEN_KINDS = (
    "auth_token",
    "password_reset_token",
    "email_change_token",
    "verification_token",
    "file_token",
)


class AuthOptions(_Options, kw_only=True):
    """All the options that only auth collections have."""

    auth_rule: str | None = ""
    manage_rule: str | None = None
    auth_alert: AuthAlert = field(default_factory=AuthAlert)
    oauth2: OAuth2 = field(default_factory=OAuth2)
    password_auth: PasswordAuth = field(default_factory=PasswordAuth)
    mfa: MFA = field(default_factory=MFA)
    otp: OTP = field(default_factory=OTP)
    auth_token: TokenOptions = field(default_factory=lambda: TokenOptions(duration=432000))
    password_reset_token: TokenOptions = field(default_factory=lambda: TokenOptions(duration=1800))
    email_change_token: TokenOptions = field(default_factory=lambda: TokenOptions(duration=1800))
    verification_token: TokenOptions = field(default_factory=lambda: TokenOptions(duration=86400))
    file_token: TokenOptions = field(default_factory=lambda: TokenOptions(duration=180))
    verification_template: EmailTemplate = field(
        default_factory=_template(
            "Confirm your address for {APP_NAME}",
            _link("confirm-verification", "Confirm that this address is yours"),
            _NOT_YOU,
        )
    )
    reset_password_template: EmailTemplate = field(
        default_factory=_template(
            "Choose a new password for {APP_NAME}",
            _link("confirm-password-reset", "Choose a new password"),
            _NOT_YOU,
        )
    )
    confirm_email_change_template: EmailTemplate = field(
        default_factory=_template(
            "Confirm your new address for {APP_NAME}",
            _link("confirm-email-change", "Use this address from now on"),
            _NOT_YOU,
        )
    )

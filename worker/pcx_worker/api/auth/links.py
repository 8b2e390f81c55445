"""The flows that mail a link: verification, password reset and change of address."""

from collections.abc import Callable

from pcx_worker.access import tokens
from pcx_worker.access.disabled import is_disabled
from pcx_worker.access.windows import Windows
from pcx_worker.api.auth.forms import (
    INVALID,
    Form,
    auth_collection,
    own_account,
    read_email,
    validate,
)
from pcx_worker.api.auth.password import PASSWORDS_OFF
from pcx_worker.app import App
from pcx_worker.auth import notices
from pcx_worker.auth.linking import find_by_address
from pcx_worker.auth.throttle import failed_logins, mail_allowance, password_allowance
from pcx_worker.errors import BadRequestError, OperationError, TooManyRequestsError
from pcx_worker.events import Hook
from pcx_worker.mail.sending import outbox
from pcx_worker.records.collection import SUPERUSERS, Collection
from pcx_worker.records.fields import PasswordField
from pcx_worker.records.record import Record
from pcx_worker.records.schema.limits import required, unless
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import AccountEvent, EmailChangeEvent
from pcx_worker.settings import checks
from pcx_worker.values import passwords

RESEND_SECONDS = 120
EMAIL_CHANGES_PER_HOUR = 10
ALWAYS_VERIFIED = "All superusers are verified by default."
CHANGE_DIRECTLY = "All superusers can change their emails directly."


class MailedLinks:
    """The routes that mail a link and confirm its token."""

    def __init__(self) -> None:
        self._sent = Windows()

    def request_verification(self, event: RequestEvent) -> None:
        self._request(
            event,
            _ordinary_collection(event, ALWAYS_VERIFIED),
            event.app.on.record_request_verification_request,
            notices.send_verification,
            is_needed=lambda record: not record["verified"],
        )

    def request_password_reset(self, event: RequestEvent) -> None:
        collection = auth_collection(event)
        if not collection.password_auth.enabled:
            raise BadRequestError(PASSWORDS_OFF)
        hook = event.app.on.record_request_password_reset_request
        self._request(event, collection, hook, notices.send_password_reset)

    def request_email_change(self, event: RequestEvent) -> None:
        app, record = event.app, own_account(event)
        collection = _ordinary_collection(event, CHANGE_DIRECTLY)
        new_email = Form(event).text("newEmail")
        holder = app.find_account(collection, new_email)
        validate(
            newEmail=checks.email(new_email)
            or unless(new_email != record["email"], "not_in_invalid", "Must not be in list.")
            or unless(
                holder is None or holder.id == record.id,
                "invalid_new_email",
                "Invalid new email address.",
            )
        )

        mail_allowance.spend(event)

        def send(change: EmailChangeEvent) -> None:
            # The caller picks the recipient, so without a cap this route would relay spam.
            if wait := self._sent.take((collection.id, record.id), EMAIL_CHANGES_PER_HOUR, 3600):
                raise TooManyRequestsError(headers={"retry-after": str(wait)})
            try:
                notices.send_email_change(app, change.record, change.new_email)
            except OperationError as error:
                raise BadRequestError("Failed to request email change.") from error
            change.no_content()

        change = EmailChangeEvent(event, record, new_email)
        app.on.record_request_email_change_request.trigger(change, send)

    def _request(
        self,
        event: RequestEvent,
        collection: Collection,
        hook: Hook[AccountEvent],
        send: Callable[[App, Record], None],
        is_needed: Callable[[Record], bool] = lambda _: True,
    ) -> None:
        """Handle a request for a link.

        The answer, and the time it takes, are the same whether or not the account exists.
        """
        app, email = event.app, read_email(event)
        mail_allowance.spend(event)
        record = find_by_address(app, collection, email)
        if record is None or is_disabled(app, record):
            event.no_content()
            return
        # A used link changes the token key, and then the next one can be asked for at once.
        key = hook.name, record["tokenKey"]

        def deliver(recipient: Record) -> None:
            try:
                send(app, recipient)
            except OperationError:
                self._sent.forget(key)
                raise

        def queue(request: AccountEvent) -> None:
            if is_needed(request.record) and not self._sent.take(key, 1, RESEND_SECONDS):
                outbox.add(app, lambda: deliver(request.record))
            request.no_content()

        hook.trigger(AccountEvent(event, record), queue)


def confirm_verification(event: RequestEvent) -> None:
    collection = _ordinary_collection(event, ALWAYS_VERIFIED)
    link = _Link(event, collection, tokens.VERIFICATION)
    email = link.claim("email")
    record = link.account(
        token=required(link.token)
        or unless(email, "invalid_token_claims", "Missing email token claim.")
        or link.error
        or unless(
            link.record and link.record["email"] == email,
            "token_email_mismatch",
            "The record email doesn't match with the requested token claims.",
        )
    )

    def verify(confirmation: AccountEvent) -> None:
        account = confirmation.record
        if not account["verified"]:
            account["verified"] = True
            if not collection.password_auth.enabled:
                # Ends the sessions of anyone who registered this address before its owner.
                account.discard_password()
            link.save(account, "An error occurred while saving the verified state.")
        confirmation.no_content()

    event.app.on.record_confirm_verification_request.trigger(AccountEvent(event, record), verify)


def confirm_password_reset(event: RequestEvent) -> None:
    collection, form = auth_collection(event), Form(event)
    link = _Link(event, collection, tokens.PASSWORD_RESET)
    password, repeated = form.text("password"), form.text("passwordConfirm")
    field = collection.field("password")
    options = field if isinstance(field, PasswordField) else PasswordField("password")
    record = link.account(
        token=link.error,
        password=required(password) or checks.size(password, options.min or 1, 255),
        passwordConfirm=required(repeated)
        or unless(repeated == password, "values_mismatch", "Values don't match."),
    )

    def reset(confirmation: AccountEvent) -> None:
        record["password"] = password
        if record["email"] == link.claim("email"):
            record["verified"] = True
        link.save(record, "Failed to set new password.")
        confirmation.no_content()

    password_allowance.spend(event)
    with passwords.remembering():
        passwords.hash_password(password, options.cost)
        hook = event.app.on.record_confirm_password_reset_request
        hook.trigger(AccountEvent(event, record), reset)


def confirm_email_change(event: RequestEvent) -> None:
    app, collection = event.app, _ordinary_collection(event, CHANGE_DIRECTLY)
    link = _Link(event, collection, tokens.EMAIL_CHANGE)
    new_email, password = link.claim("newEmail"), Form(event).text("password")
    bad_token = (
        required(link.token)
        or unless(
            new_email,
            "invalid_token_payload",
            "Invalid token payload - newEmail must be set.",
        )
        or link.error
        or unless(
            app.find_account(collection, new_email) is None,
            "invalid_token_email",
            "The new email address is invalid.",
        )
    )
    record = link.account(
        token=bad_token,
        password=checks.text(password, 100)
        or unless(
            not bad_token
            and link.record
            and failed_logins.try_password(event, link.record, password),
            "invalid_password",
            "Missing or invalid auth record password.",
        ),
    )

    def change(confirmation: EmailChangeEvent) -> None:
        confirmation.record.update({"email": confirmation.new_email, "verified": True})
        link.save(confirmation.record, "Failed to confirm email change.")
        confirmation.no_content()

    confirmation = EmailChangeEvent(event, record, new_email)
    app.on.record_confirm_email_change_request.trigger(confirmation, change)


class _Link:
    """The token of a mailed link, as a request presents it."""

    def __init__(self, event: RequestEvent, collection: Collection, kind: str) -> None:
        self._app = event.app
        self.token = Form(event).text("token")
        self.record = tokens.find_by_token(event.app, self.token, kind)
        self.error = (
            required(self.token)
            or _token_error(self.record)
            or unless(
                self.record and self.record.collection.id == collection.id,
                "token_collection_mismatch",
                "The provided token is for different auth collection.",
            )
        )

    def claim(self, name: str) -> str:
        value = tokens.unverified_claims(self.token).get(name)
        return value if isinstance(value, str) else ""

    def account(self, **results: checks.Result) -> Record:
        """The token's account, provided that the form has no error."""
        validate(**results)
        if self.record is None:
            raise BadRequestError(INVALID)
        return self.record

    def save(self, record: Record, failure: str) -> None:
        try:
            with self._app.transaction():
                # The token may have been used or revoked while a password was being hashed.
                validate(token=_token_error(tokens.find_by_token(self._app, self.token)))
                self._app.save(record)
        except OperationError as error:
            raise BadRequestError(failure, error) from error


def _token_error(record: Record | None) -> checks.Result:
    return unless(record, "invalid_token", "Invalid or expired token.")


def _ordinary_collection(event: RequestEvent, refusal: str) -> Collection:
    collection = auth_collection(event)
    if collection.name == SUPERUSERS:
        raise BadRequestError(refusal)
    return collection

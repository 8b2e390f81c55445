"""Login with a one-time code sent by mail."""

from functools import partial

from pcx_worker.access.disabled import is_disabled
from pcx_worker.access.windows import Windows
from pcx_worker.api.auth.forms import Form, auth_collection, read_email, validate
from pcx_worker.api.auth.locking import claim_writing, has_write_hooks, is_under_lock, runs_again
from pcx_worker.app import App
from pcx_worker.auth import code_store, notices, otp
from pcx_worker.auth.decoys import Decoys
from pcx_worker.auth.linking import find_by_address
from pcx_worker.auth.responses import refuse_disabled, respond_with_token
from pcx_worker.auth.throttle import mail_allowance
from pcx_worker.errors import BadRequestError, ForbiddenError, TooManyRequestsError
from pcx_worker.mail.message import Message, as_addresses
from pcx_worker.mail.sending import outbox
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import OTPLoginEvent, OTPRequestEvent
from pcx_worker.settings import checks
from pcx_worker.values import passwords
from pcx_worker.values.networks import client_key

MAX_TRIES = 5
TRIES_WINDOW_SECONDS = 180
WRONG_CODE = "Invalid or expired OTP."


class CodeLogin:
    """The routes that issue and redeem one-time codes.

    An unknown address gets a decoy, which meets the same limits as a real code.
    """

    def __init__(self, *, trusts_hooks: bool) -> None:
        """With `trusts_hooks`, the app's hooks on codes and mail write nothing under the lock."""
        self._trusts_hooks = trusts_hooks
        self._tries = Windows()
        self._decoys = Decoys()

    def request(self, event: RequestEvent) -> None:
        app, collection = event.app, _collection(event)
        email, code = read_email(event), otp.new_code(collection)
        under_lock = self._check_lock(event, collection)
        mail_allowance.spend(event)

        def issue(request: OTPRequestEvent) -> None:
            record = request.record
            if record is None or is_disabled(app, record):
                otp_id = self._decoys.issue(app, collection, email, request.password)
            else:
                otp_id = _store_and_send(request, record, under_lock=under_lock)
            request.json(200, {"otpId": otp_id})

        with passwords.remembering():
            # A hook may open a transaction around `issue`, so the code is hashed beforehand.
            otp.prepare(app, collection, "", code)
            account = find_by_address(app, collection, email)
            request = OTPRequestEvent(event, collection, account, code)
            app.on.record_request_otp_request.trigger(request, issue)

    def log_in(self, event: RequestEvent) -> None:
        app, collection, form = event.app, _collection(event), Form(event)
        otp_id, code = form.text("otpId"), form.text("password")
        validate(otpId=checks.text(otp_id), password=checks.text(code, 71))
        under_lock = self._check_lock(event, collection)
        event.exchange.context = "otp"
        stored = _find(app, otp_id) or self._decoys.find(app, otp_id)
        if (
            stored is None
            or stored["collectionRef"] != collection.id
            or otp.has_expired(stored, collection)
        ):
            raise BadRequestError(WRONG_CODE)
        guesser = collection.id, stored["recordRef"], client_key(event.real_ip)
        if self._tries.take(guesser, MAX_TRIES, TRIES_WINDOW_SECONDS) or self._tries.take(
            otp_id, MAX_TRIES, collection.otp.duration
        ):
            raise TooManyRequestsError("Too many attempts, please try again later with a new OTP.")
        is_right = stored.check_password(code) and not stored.is_new
        record = app.get_record(collection, stored["recordRef"]) if is_right else None
        if record is None:
            raise BadRequestError(WRONG_CODE)
        self._tries.forget(guesser)
        app.on.record_auth_with_otp_request.trigger(
            OTPLoginEvent(event, record, stored), partial(_redeem, under_lock=under_lock)
        )

    def _check_lock(self, event: RequestEvent, collection: Collection) -> bool:
        """Whether the request goes on under the maintenance lock. If not, it may write.

        A hook that writes for some addresses would make only those wait, and so tell them apart.
        """
        app, on = event.app, event.app.on
        tags = collection.name, collection.id
        if is_under_lock(app) and (
            self._trusts_hooks
            or not (
                on.record_request_otp_request.handlers(tags)
                or on.mailer_record_otp_send.handlers(tags)
                or on.mailer_send
                or has_write_hooks(app, otp.OTPS)
            )
        ):
            return True
        claim_writing(event)
        return False


def _collection(event: RequestEvent) -> Collection:
    collection = auth_collection(event)
    if not collection.otp.enabled:
        raise ForbiddenError("The collection is not configured to allow OTP authentication.")
    return collection


def _store_and_send(event: OTPRequestEvent, record: Record, *, under_lock: bool) -> str:
    app, code = event.app, event.password
    fresh = otp.prepare(app, record.collection, record.id, code)
    # A hook may send the code elsewhere, and then it proves nothing about the account's address.
    may_be_diverted = bool(app.on.mailer_record_otp_send)
    fresh["sentTo"] = "" if may_be_diverted else record["email"]
    with app.grants.store.transaction() if under_lock else app.transaction():
        stored = app.get_record(record.collection, record.id)
        # A new address or a revocation voids the account's codes, and so this one too.
        if stored is None or stored["tokenKey"] != record["tokenKey"]:
            return fresh.id
        if len(live := _live_codes(app, record)) >= otp.MAX_LIVE_CODES:
            return max(live, key=lambda each: str(each["created"])).id
        if under_lock:
            code_store.add(app, fresh, record)
        else:
            otp.delete_expired(app, record.collection)
            app.save(fresh)

    def note_recipient(message: Message) -> None:
        for recipient in as_addresses(message.to)[:1] if may_be_diverted else ():
            if under_lock:
                code_store.set_recipient(app, fresh.id, record, recipient.address)
            else:
                otp.set_recipient(app, fresh.id, recipient.address)

    def send() -> None:
        # A hook's later write may have met the lock. The request then runs again, with a new code.
        if not runs_again(event):
            outbox.add(app, lambda: notices.send_code(app, record, fresh.id, code, note_recipient))

    app.db.once_committed(lambda: event.exchange.on_complete.append(send))
    return fresh.id


def _live_codes(app: App, record: Record) -> list[Record]:
    return [
        each
        for each in otp.codes_of(app, record) + code_store.codes_of(app, record)
        if not (otp.has_expired(each, record.collection) or code_store.is_spent(app, each.id))
    ]


def _find(app: App, otp_id: str) -> Record | None:
    code = app.get_record(otp.OTPS, otp_id) or code_store.find(app, otp_id)
    return None if code is None or code_store.is_spent(app, otp_id) else code


def _redeem(event: OTPLoginEvent, *, under_lock: bool) -> None:
    app, record, otp_id = event.app, event.record, event.otp.id
    refuse_disabled(event, record)
    proves_address = not record["verified"] and event.otp["sentTo"] == record["email"] != ""
    if proves_address:
        record["verified"] = True
        # Whoever registered this address before its owner arrived must not keep a way in.
        record.discard_password()
    if under_lock and not proves_address:
        _spend(app, otp_id)

        def give_back() -> None:
            if runs_again(event):
                code_store.give_back(app, otp_id)

        event.exchange.on_complete.append(give_back)
    else:
        with app.transaction() as transaction:
            _spend(app, otp_id)
            transaction.after_rollback(lambda _: code_store.give_back(app, otp_id))
            if app.get_record(otp.OTPS, otp_id):
                app.delete(event.otp)
            if proves_address:
                app.save(record, validate=False)
    respond_with_token(event, record, "otp")


def _spend(app: App, otp_id: str) -> None:
    """Use the code up, unless it has ended or another request was first.

    Deleting its row is not enough. A login under the lock does not see the deletion in a
    transaction that is still draining, and a restore brings the row back.
    """
    if _find(app, otp_id) is None or not code_store.spend(app, otp_id):
        raise BadRequestError(WRONG_CODE)

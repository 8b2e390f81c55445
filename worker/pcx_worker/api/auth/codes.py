"""Login with a one-time code sent by mail."""

import time
from collections import deque
from datetime import UTC, datetime

from pcx_worker.access.disabled import is_disabled
from pcx_worker.access.windows import Windows
from pcx_worker.api.auth.forms import Form, auth_collection, claim_writing, read_email, validate
from pcx_worker.app import App
from pcx_worker.auth import notices, otp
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
from pcx_worker.values.convert import to_date
from pcx_worker.values.networks import client_key

MAX_LIVE_CODES = 10
MAX_TRIES = 5
TRIES_WINDOW_SECONDS = 180
MAX_DECOYS = 1000
WRONG_CODE = "Invalid or expired OTP."


class CodeLogin:
    """The routes that issue and redeem one-time codes.

    An unknown address gets a decoy, which meets the same limits as a real code.
    """

    def __init__(self) -> None:
        self._tries = Windows()
        self._decoys: deque[Record] = deque(maxlen=MAX_DECOYS)

    def request(self, event: RequestEvent) -> None:
        app, collection = event.app, _collection(event)
        email, code = read_email(event), otp.new_code(collection)
        claim_writing(event)
        mail_allowance.spend(event)

        def issue(request: OTPRequestEvent) -> None:
            record = request.record
            if record is None or is_disabled(app, record):
                otp_id = self._decoy(app, collection, email, request.password)
            else:
                otp_id = _store_and_send(app, record, request.password)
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
        claim_writing(event)
        event.exchange.context = "otp"
        decoys = (each for each in self._decoys.copy() if each.id == otp_id)
        stored = app.get_record(otp.OTPS, otp_id) or next(decoys, None)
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
        app.on.record_auth_with_otp_request.trigger(OTPLoginEvent(event, record, stored), _redeem)

    def _decoy(self, app: App, collection: Collection, email: str, code: str) -> str:
        # As for an account, the case of ASCII letters does not matter.
        owner = f"{collection.id} {email.encode().lower().decode()}"
        live = [
            each
            for each in self._decoys.copy()
            if each["recordRef"] == owner and not otp.has_expired(each, collection)
        ]
        if len(live) < MAX_LIVE_CODES:
            live.append(otp.prepare(app, collection, owner, code))
            self._decoys.append(live[-1])
        return live[-1].id


def _collection(event: RequestEvent) -> Collection:
    collection = auth_collection(event)
    if not collection.otp.enabled:
        raise ForbiddenError("The collection is not configured to allow OTP authentication.")
    return collection


def _store_and_send(app: App, record: Record, code: str) -> str:
    collection = record.collection
    fresh = otp.prepare(app, collection, record.id, code)
    # A hook may send the code elsewhere, and then it proves nothing about the account's address.
    may_be_diverted = bool(app.on.mailer_record_otp_send)
    fresh["sentTo"] = "" if may_be_diverted else record["email"]
    oldest_valid = datetime.fromtimestamp(time.time() - collection.otp.duration, UTC)
    with app.transaction() as transaction:
        stored = app.get_record(collection, record.id)
        # A new address or a revocation voids the account's codes, and so this one too.
        if stored is None or stored["tokenKey"] != record["tokenKey"]:
            return fresh.id
        transaction.connection.execute(
            "DELETE FROM _otps WHERE collectionRef = ? AND created < ?",
            (collection.id, to_date(oldest_valid)),
        )
        if len(live := otp.codes_of(app, record)) >= MAX_LIVE_CODES:
            return live[0].id
        app.save(fresh)

    def note_recipient(message: Message) -> None:
        if may_be_diverted and (recipients := as_addresses(message.to)):
            with app.transaction() as transaction:
                transaction.connection.execute(
                    "UPDATE _otps SET sentTo = ? WHERE id = ?", (recipients[0].address, fresh.id)
                )

    outbox.add(app, lambda: notices.send_code(app, record, fresh.id, code, note_recipient))
    return fresh.id


def _redeem(event: OTPLoginEvent) -> None:
    app, record = event.app, event.record
    refuse_disabled(event, record)
    proves_address = not record["verified"] and event.otp["sentTo"] == record["email"] != ""
    if proves_address:
        record["verified"] = True
        # Whoever registered this address before its owner arrived must not keep a way in.
        record.discard_password()
    with app.transaction():
        # Of two requests with the same code, only one finds it here.
        if app.get_record(otp.OTPS, event.otp.id) is None:
            raise BadRequestError(WRONG_CODE)
        app.delete(event.otp)
        if proves_address:
            app.save(record, validate=False)
    respond_with_token(event, record, "otp")

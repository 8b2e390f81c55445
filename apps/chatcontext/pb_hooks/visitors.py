"""Once mail is set up, a stranger who asks for a sign-in code gets a visitor's account."""

from pcx_worker.sdk import App, OTPRequestEvent
from pcx_worker.sdk import conventions as c

# Anyone can ask, and each new account costs a row and a mail.
NEW_PER_HOUR = 60
RECENT = (
    "SELECT count(*) AS n FROM users WHERE NOT verified AND created > datetime('now', '-1 hour')"
)


def setup(app: App) -> None:
    @app.on.record_request_otp_request("users")
    def admit_a_stranger(e: OTPRequestEvent) -> None:
        # Under the lock only a stranger's request would wait, and so show who has an account.
        if e.record is None and app.settings.smtp.enabled and not app.is_locked:
            # As the route reads it: the case of a key does not matter, and the last one counts.
            email = {key.lower(): value for key, value in e.payload.values.items()}["email"]
            with app.transaction(), c.acting_as(None):
                e.record = app.find_account("users", email)
                # Past the cap the answer looks the same, so it shows nobody who has an account.
                if e.record is None and app.sql(RECENT)[0]["n"] < NEW_PER_HOUR:
                    e.record = app.new_record("users", {"email": email})
                    e.record.discard_password()
                    app.save(e.record)
        e.next()

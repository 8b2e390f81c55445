"""The public contact form: POST /api/intake/enquiry."""

import os

from pcx_worker.sdk import App, Message, Record, RequestEvent, TooManyRequestsError, send_later
from pcx_worker.sdk import conventions as c

BODY_LIMIT = 16 * 1024
HOURLY_CAP = 60
FORM_FIELDS = ("name", "email", "company", "message")
# A form hides this field from people, so whoever fills it in is a robot.
HONEYPOT = "website"


def setup(app: App) -> None:
    @app.route("POST", "/api/intake/enquiry", body_limit=BODY_LIMIT)
    def receive(e: RequestEvent) -> None:
        form = e.payload.values
        if not form.get(HONEYPOT):
            enquiry = app.new_record("enquiries", {key: form.get(key) for key in FORM_FIELDS})
            with app.transaction(), c.acting_as(None):
                store(app, enquiry)
        # One answer for stored, repeated and trapped alike: it tells a stranger nothing.
        e.json(202, {"received": True})


def store(app: App, enquiry: Record) -> None:
    # Every refusal comes before the look for a repeat, or its absence would give one away.
    app.validate(enquiry)
    [recent] = app.sql(
        "SELECT count(*) AS n FROM enquiries WHERE created > datetime('now', '-1 hour')"
    )
    if recent["n"] >= HOURLY_CAP:
        raise TooManyRequestsError("Too many enquiries; try later", headers={"retry-after": "3600"})
    repeated = app.sql(
        "SELECT 1 FROM enquiries WHERE created > datetime('now', '-1 day') "
        "AND email = ? COLLATE NOCASE AND message = ?",
        [enquiry["email"], enquiry["message"]],
    )
    if repeated:
        return
    app.save(enquiry)
    if address := os.environ.get("DEALCONTEXT_ENQUIRY_EMAIL"):
        text = "\n".join(f"{key}: {enquiry[key]}" for key in FORM_FIELDS)
        send_later(app, Message(to=[address], subject=f"New enquiry {enquiry.id}", text=text))

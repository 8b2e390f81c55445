"""A morning's notifications among three fictional colleagues."""

from typing import Any

from pcx_worker.sdk import App, Record, now
from pcx_worker.sdk.conventions import Sample


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "product lead")
    ben = s.account("Ben Sample", "engineer")
    cleo = s.account("Cleo Demo", "designer")

    def send(sender: Record, to: list[Any], kind: str, subject: str, **more: str) -> Record:
        return s.add(sender, "notifications", recipients=to, kind=kind, subject=subject, **more)

    def delivery(recipient: Record, notification: Record) -> Record:
        mine = {"notification": notification.id, "recipient": recipient.id}
        return app.find_all_by("notification_recipients", **mine)[0]

    freeze = send(
        ada,
        [ben, cleo],
        "action",
        "Release freeze starts on Thursday",
        body="Merge what must ship by Wednesday evening, and acknowledge this.",
        due_at=s.day(2),
    )
    refund = send(
        ben,
        [ada],
        "question",
        "Refund the double charges today?",
        body="Three riders were charged twice. I can refund them from the dashboard.",
    )
    issue = {"label": "The issue", "url": "https://tasks.example.com/#/issues/issues000000004"}
    s.add(ben, "notification_references", notification=refund, **issue)
    send(cleo, [ada], "fyi", "Receipt screen, second draft", body="The route is now on a map.")
    send(cleo, [ben], "question", "Can the map keep its zoom?", body="It resets after each login.")
    send(ada, ["dora@example.com"], "fyi", "Welcome", body="This waits for your first login.")
    seen = {"read_at": now()}
    s.change(ben, delivery(ben, freeze), action="acknowledge", acknowledged_at=now(), **seen)
    s.change(ada, delivery(ada, refund), action="read", **seen)
    s.add(ada, "comments", notification=refund, body="Yes, and send each of them a free ride.")
    s.add(ben, "comments", notification=freeze, body="Does the freeze cover the depot app too?")
    s.add(ada, "feedback", notification=refund, rating="useful", note="Money matters come first.")
    s.add(cleo, "user_status", availability="away", message="At a workshop", until=s.day(1))
    s.add(ben, "preferences", triage="Questions first. Archive any fyi older than a week.")
    return s.result("""
        SELECT n.subject, n.kind, u.name AS sender FROM notifications n
        JOIN user_directory u ON u.id = n.sender ORDER BY n.subject
    """)

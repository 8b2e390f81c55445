"""A fictional team that builds a bicycle rental app."""

from typing import Any

from pcx_worker.sdk import App
from pcx_worker.sdk.conventions import Sample


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "product lead")
    ben = s.account("Ben Sample", "engineer")
    cleo = s.account("Cleo Demo", "designer")
    rider = s.add(ada, "projects", key="APP", name="Rider app", description="Find and rent a bike.")
    fleet = s.add(ada, "projects", key="OPS", name="Fleet", description="Docks, locks and repairs.")

    checkout = s.add(
        ada,
        "issues",
        project=rider,
        type="epic",
        title="One-tap checkout",
        description="A returning rider unlocks a bike with one tap and pays afterwards.",
        status="in_progress",
        priority="high",
        assignee=ada,
        due_date=s.day(30),
    )
    issues = [
        s.add(
            ada,
            "issues",
            project=project,
            parent=checkout if in_epic else "",
            type=kind,
            title=title,
            status=status,
            priority=priority,
            assignee=assignee,
            due_date=s.day(due),
        )
        for project, in_epic, kind, title, status, priority, assignee, due in [
            (rider, True, "task", "Save a card for later rides", "in_progress", "high", ben, 7),
            (rider, True, "task", "Design the receipt screen", "in_review", "medium", cleo, 3),
            (rider, True, "bug", "Double charge when the network drops", "todo", "urgent", ben, -1),
            (rider, False, "bug", "Map forgets its zoom after login", "todo", "low", "", 21),
            (rider, False, "task", "Translate the app into Dutch", "todo", "medium", cleo, 45),
            (fleet, False, "task", "Replace the harbour dock batteries", "todo", "high", ada, 2),
            (fleet, False, "bug", "Lock 214 reports open when shut", "todo", "medium", ben, -4),
        ]
    ]
    card, receipt, double_charge, *_, lock = issues
    s.add(ben, "issues", project=rider, parent=card, type="subtask", title="Tokenise the card")
    s.change(ben, lock, status="done", resolution="completed")
    s.add(ben, "issue_links", source=double_charge, kind="blocks", target=card)
    s.add(ben, "comments", issue=double_charge, body="The retry sends a new idempotency key.")
    s.add(ada, "comments", issue=double_charge, body="Three riders were hit. All are refunded.")
    s.add(cleo, "comments", issue=receipt, body="The second draft shows the route on a map.")
    pull_request = "https://git.example.com/rider/pull/88"
    s.add(ben, "issue_references", issue=card, url=pull_request, title="Card vault client")
    return s.result("""
        SELECT i.key, i.title, i.status, i.priority, u.name AS assignee
        FROM issues i LEFT JOIN user_directory u ON u.id = i.assignee
        WHERE i.status != 'done' ORDER BY i.key
    """)

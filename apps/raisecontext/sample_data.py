"""A fictional start-up halfway through its seed round, with fictional investors."""

from typing import Any

from pcx_worker.sdk import App
from pcx_worker.sdk.conventions import Sample

# Fund, partner, stage, expected euros.
FUNDS = [
    ("Example Ventures", "Vera Venture", "committed", 600_000),
    ("Sample Capital", "Carl Capital", "diligence", 400_000),
    ("Placeholder Partners", "Petra Partner", "meeting", 250_000),
    ("Mock Growth", "Gus Growth", "passed", 0),
]


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "founder")
    ben = s.account("Ben Sample", "finance lead")
    seed = s.add(ada, "rounds", name="Seed", target_minor=150_000_000, currency="EUR")
    chances = []
    for name, partner_name, stage, euros in FUNDS:
        domain = f"{name.split()[1].lower()}.example.com"
        fund = s.add(ada, "organizations", name=name, website=f"https://{domain}")
        email = f"{partner_name.split()[0].lower()}@{domain}"
        partner = s.add(ada, "people", name=partner_name, organization=fund, email=email)
        terms = {"round": seed, "stage": stage, "expected_minor": euros * 100, "owner": ada}
        chances.append(s.add(ada, "opportunities", organization=fund, **terms))
        s.add(
            ada, "opportunity_participants", opportunity=chances[-1], person=partner, role="partner"
        )
    lead, follower, prospect, passed = chances
    angel = s.add(ada, "people", name="Ann Angel", email="ann@angel.example.com")
    backing = s.add(ada, "opportunities", round=seed, person=angel, stage="committed", owner=ada)
    s.add(ada, "introductions", opportunity=prospect, introducer=angel, status="made")
    s.add(ada, "activities", opportunity=follower, subject="Send cohort data", due_at=s.day(2))
    s.add(ada, "notes", opportunity=passed, body="Too early for them. Ask again at Series A.")
    s.add(ada, "messages", opportunity=prospect, subject="Next step", body="Is Tuesday any good?")

    signed = {"currency": "EUR", "status": "signed", "signed_at": s.day(-10)}
    cheque = s.add(ben, "commitments", opportunity=lead, amount_minor=60_000_000, **signed)
    s.add(ben, "commitments", opportunity=backing, amount_minor=5_000_000, **signed)
    s.add(ben, "commitments", opportunity=follower, amount_minor=40_000_000, currency="EUR")
    s.add(
        ben,
        "receipts",
        commitment=cheque,
        amount_minor=30_000_000,
        currency="EUR",
        received_at=s.day(-3),
        reference="WIRE-1001",
    )
    return s.result("""
        SELECT coalesce(f.name, p.name) AS investor, o.stage, c.status, c.amount_minor / 100 AS eur
        FROM opportunities o
        LEFT JOIN organizations f ON f.id = o.organization LEFT JOIN people p ON p.id = o.person
        LEFT JOIN commitments c ON c.opportunity = o.id ORDER BY eur DESC
    """)

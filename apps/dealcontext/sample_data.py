"""A fictional firm that sells route-planning software to fictional customers."""

from typing import Any

from pcx_worker.sdk import App
from pcx_worker.sdk.conventions import Sample

STAGES = [("Qualified", 10), ("Demo", 30), ("Proposal", 60), ("Contract", 90)]
# Organization, industry, contact, job title, deal, stage, euros, days to the decision.
ACCOUNTS = [
    ("Example Freight", "Haulage", "Fay Freight", "Fleet director", "120 trucks", 2, 48_000, 14),
    ("Sample Bakeries", "Food", "Sam Baker", "Head of logistics", "Morning rounds", 1, 9_600, 30),
    ("Demo Couriers", "Parcels", "Dee Courier", "Founder", "City pilot", 3, 15_000, 5),
    ("Placeholder Dairy", "Food", "Pat Dairy", "Operations lead", "Milk runs", 0, 22_500, 60),
    ("Mock Medical", "Health", "Max Medic", "Buyer", "Lab sample pickups", 3, 31_000, -6),
    ("Fictional Flowers", "Retail", "Flo Florist", "Owner", "Same-day delivery", 2, 4_200, -12),
]


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "sales lead")
    ben = s.account("Ben Sample", "account executive")
    pipeline = s.add(ada, "pipelines", name="New business")
    stages = [
        s.add(ada, "stages", pipeline=pipeline, name=name, position=position, probability=chance)
        for position, (name, chance) in enumerate(STAGES, 1)
    ]
    deals = []
    for number, (firm, industry, contact, job, title, stage, euros, days) in enumerate(ACCOUNTS):
        seller, domain = (ada, ben)[number % 2], f"{firm.split()[1].lower()}.example.com"
        buyer = s.add(
            seller,
            "organizations",
            name=firm,
            industry=industry,
            website=f"https://{domain}",
            owner=seller,
        )
        email = f"{contact.split()[0].lower()}@{domain}"
        person = s.add(
            seller, "people", name=contact, job_title=job, email=email, organization=buyer
        )
        deal = s.add(
            seller,
            "deals",
            title=f"{firm}: {title}",
            organization=buyer,
            person=person,
            stage=stages[stage],
            value_minor=euros * 100,
            currency="EUR",
            expected_close=s.day(days),
        )
        deals.append(deal)
    freight, bakeries, couriers, _, medical, flowers = deals
    s.change(ada, medical, status="won", closed_at=s.day(-6))
    s.change(ben, flowers, status="lost", closed_at=s.day(-12), lost_reason="Kept a spreadsheet.")
    s.add(ada, "activities", deal=freight, kind="call", subject="Agree on price", due_at=s.day(2))
    s.add(ben, "activities", deal=bakeries, kind="meeting", subject="Depot demo", due_at=s.day(-1))
    s.add(ada, "activities", deal=couriers, kind="email", subject="Send contract", done=True)
    s.add(
        ada, "notes", deal=freight, body="Their current contract ends in March. Fuel is the pain."
    )
    s.add(
        ada,
        "messages",
        deal=couriers,
        direction="inbound",
        channel="email",
        subject="Re: contract",
        body="Legal has one question about clause 7, then we can sign.",
        sent_at=s.day(-0.5),
    )
    story = {"campaign": "Fuel savings", "destination": "https://www.example.com/stories/fuel"}
    s.add(ada, "outreach_links", person=freight["person"], **story)
    s.add(
        None,
        "enquiries",
        name="Lou Laundry",
        email="lou@laundry.example.com",
        company="Imaginary Laundry",
        message="We run eight vans. Can you plan around hotel time windows?",
    )
    return s.result("""
        SELECT s.name AS stage, count(*) AS deals, sum(d.value_minor) / 100 AS value, d.currency
        FROM deals d JOIN stages s ON s.id = d.stage
        WHERE d.status = 'open' GROUP BY s.id, d.currency ORDER BY s.position
    """)

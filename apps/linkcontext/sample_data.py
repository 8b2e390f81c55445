"""A fictional professional network. No profile, company or post here is real."""

from typing import Any

from pcx_worker.sdk import App
from pcx_worker.sdk.conventions import Sample

SITE = "https://network.example.com"
MEMBERS = [
    ("Fay Freight", "Fleet director", "Example Freight", "Rotterdam"),
    ("Dee Courier", "Founder", "Demo Couriers", "Lisbon"),
    ("Rob Router", "Staff engineer", "Example Freight", "Gdańsk"),
    ("Tia Talent", "Recruiter", "Sample Search", "Dublin"),
]


def slug(name: str) -> str:
    return name.lower().replace(" ", "-")


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "owner of the archive")
    companies = {
        name: s.add(ada, "companies", name=name, url=f"{SITE}/company/{slug(name)}")
        for name in dict.fromkeys(member[2] for member in MEMBERS)
    }
    profiles = []
    for years, (name, title, employer, city) in enumerate(MEMBERS, 1):
        about = {"name": name, "headline": f"{title} at {employer}", "location": city}
        profiles.append(s.add(ada, "profiles", url=f"{SITE}/in/{slug(name)}", **about))
        job = {"company": companies[employer], "title": title, "started_on": s.day(-365 * years)}
        s.add(ada, "experiences", profile=profiles[-1], **job)
    fay, dee, rob, tia = profiles
    for days, profile in [(-400, fay), (-90, dee), (-12, rob)]:
        s.add(ada, "connections", profile=profile, connected_on=s.day(days))
    s.add(ada, "invitations", profile=tia, direction="received", note="May I tell you of a role?")
    post = s.add(
        ada,
        "posts",
        url=f"{SITE}/feed/update/urn:li:activity:1001",
        author_profile=fay,
        body="Our first electric trucks ran the night route this week. Charging was the hard part.",
        posted_at=s.day(-2),
    )
    s.add(ada, "post_interactions", post=post, profile=dee, kind="comment", body="What range?")
    s.add(ada, "bookmarks", post=post, note="Ask Fay about depot charging.")
    news = {
        "notification_urn": "urn:li:notification:1",
        "body": "Rob Router has a work anniversary",
    }
    s.add(ada, "notifications", profile=rob, occurred_at=s.day(-1), **news)
    thread = s.add(ada, "threads", thread_urn="urn:li:thread:1", subject="Coffee in Lisbon")
    text = {
        "message_urn": "urn:li:message:1",
        "body": "In town next month? Come and see the depot.",
    }
    s.add(ada, "messages", thread=thread, sender=dee, sent_at=s.day(-4), **text)
    s.change(ada, s.add(ada, "sync_runs", area="connections"), status="finished", items_seen=3)
    return s.result("""
        SELECT p.name, e.title, co.name AS company, date(cn.connected_on) AS since
        FROM connections cn JOIN profiles p ON p.id = cn.profile
        JOIN experiences e ON e.profile = p.id AND e.ended_on = ''
        JOIN companies co ON co.id = e.company ORDER BY since
    """)

import secrets

import pytest

from pcx_worker.sdk.testing import refused
from support.lock_contract import check_lock
from support.skills import run_examples

SITE = "https://network.example.com"


@pytest.fixture
def profile(ann):
    return ann.create("profiles", name="x", public_id=secrets.token_hex(4))["id"]


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "threads", thread_urn="locked")


def test_one_profile_under_two_spellings_is_stored_once(ann):
    stored = ann.create("profiles", name="Zoë", url=f"{SITE}/in/Zo%C3%AB-Test/?ref=feed")
    assert stored["public_id"] == "zoë-test"
    with refused(400, "unique"):
        ann.create("profiles", name="Zoë", public_id=" ZOË-test")


def test_a_post_gets_its_key_from_its_url_and_has_one_author(ann, profile):
    url = f"{SITE}/posts/someone_words-activity-777-abcd"
    for authors in ({}, {"author_profile": profile, "author_company": "companies000001"}):
        with refused(400, "exactly one"):
            ann.create("posts", url=url, **authors)
    assert ann.create("posts", url=url, author_profile=profile)["post_urn"] == "urn:li:activity:777"


def test_a_bookmark_has_one_target_that_exists(ann, profile):
    with refused(400, "exactly one"):
        ann.create("bookmarks", profile=profile, post="posts0000000001")
    with refused(400):
        ann.create("bookmarks", post="nosuchpost00001")


def test_a_job_cannot_end_before_it_starts(ann, profile):
    job = {"profile": profile, "company": "companies000001", "title": "x"}
    with refused(400, "before it starts"):
        ann.create("experiences", started_on="2020-01-01", ended_on="2019-01-01", **job)


def test_accepting_an_invitation_adds_the_connection(ann, profile):
    invitation = ann.create("invitations", profile=profile, direction="sent")
    accepted = ann.revise(invitation, status="accepted")
    assert ann.sql("SELECT 1 FROM connections WHERE profile = ? AND NOT removed", profile)
    with refused(400, "final"):
        ann.revise(accepted, status="declined")
    with refused(400, "cannot be changed"):
        ann.revise(accepted, profile="profiles0000001")


def test_a_thread_follows_its_messages_in_any_order(ann, profile):
    thread = ann.create("threads", thread_urn="t")["id"]
    for day in ("2026-01-09", "2026-01-02"):
        ann.create(
            "messages", message_urn=day, thread=thread, sender=profile, body="x", sent_at=day
        )
    assert ann.get("threads", thread)["last_message_at"].startswith("2026-01-09")
    members = ann.sql("SELECT profile FROM thread_participants WHERE thread = ?", thread)
    assert members == [{"profile": profile}]


def test_an_area_has_one_running_sync(ann):
    run = ann.create("sync_runs", area="feed")
    with refused(400, "unique"):
        ann.create("sync_runs", area="feed")
    assert ann.revise(run, status="failed")["finished_at"]
    assert ann.create("sync_runs", area="feed")

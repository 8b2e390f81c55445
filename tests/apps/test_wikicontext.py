import json
import secrets
import sqlite3
from contextlib import closing

import pytest

from pcx_worker.sdk.testing import refused
from pcx_worker.sdk.visibility import Scene, doors_of
from support.lock_contract import check_lock
from support.skills import run_examples


class Space:
    def __init__(self, owner):
        self.owner = owner
        self.record = owner.create("spaces", name="x")
        self.id = self.record["id"]

    def admit(self, account, role):
        return self.owner.create("space_members", space=self.id, account=account.id, role=role)

    def page(self, slug):
        return self.owner.create("pages", space=self.id, slug=slug)

    def run(self):
        return self.owner.create("ingestion_runs", space=self.id, summary="x")

    def write(self, run, page, body, **values):
        place = {"run": run["id"], "page": page["id"]}
        return self.owner.create("page_revisions", title="x", body=body, **place, **values)

    def source(self):
        original = ("s.txt", secrets.token_bytes(9))
        return self.owner.upload("sources", space=self.id, title="x", file=original)

    def rendition(self, source, text):
        return self.owner.create("renditions", source=source["id"], method="OCR", text=text)

    def passage(self, text="x", source=None, **values):
        source = source or self.source()
        return self.owner.create("passages", source=source["id"], locator="1", text=text, **values)

    def cite(self, text, passage, marker=1):
        ends = {"page_revision": text["id"], "passage": passage["id"]}
        return self.owner.create("citations", marker=marker, **ends)

    def publish(self, run):
        self.owner.revise(run, status="published")
        [publication] = self.owner.records("publications", filter=f"run = '{run['id']}'")
        return publication


@pytest.fixture
def space(ann):
    return Space(ann)


@pytest.fixture(scope="module")
def scene(served):
    everyone = "owner editor reader former outsider"
    scene = Scene(served, everyone)
    owner, editor, reader, former, outsider = scene.people.values()
    see = scene.expect
    scene.expect_account("owner", everyone)
    shared, other = Space(owner), Space(outsider)
    shared.admit(editor, "editor")
    shared.admit(reader, "reader")
    owner.revise(shared.admit(former, "editor"), active=False)
    see(other.record, "outsider")
    see(*scene.find("space_members", space=other.id), "outsider")
    for space, members in ((shared, "owner editor reader"), (other, "outsider")):
        source, run = see(space.source(), members), space.run()
        passage = see(space.passage("evidence", source), members, search=("passages", "evidence"))
        see(space.rendition(source, "evidence"), members)
        page = space.page("home")
        text = space.write(run, page, "Findings[^1] about [[home]]")
        see(space.cite(text, passage), members)
        publication = see(space.publish(run), members)
        see(text, members, search=("pages", "findings", publication["id"]))
        for record in (run, page, *scene.find("page_links", space=space.id)):
            see(record, members)
    return scene


@pytest.mark.parametrize("door", doors_of(files=True))
def test_who_sees_what(scene, door):
    scene.check(door)


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "spaces", name="x")


def test_a_member_who_leaves_loses_the_space_and_its_search_at_once(space, bob):
    membership, run = space.admit(bob, "reader"), space.run()
    space.write(run, space.page("a"), "walrus")
    scope = space.publish(run)["id"]
    assert bob.search("pages", "walrus", scope=scope)
    assert "space" not in bob.revise(membership, active=False)
    assert not bob.sql("SELECT id FROM page_revisions WHERE space = ?", space.id)
    with refused(404):
        bob.search("pages", "walrus", scope=scope)
    with refused(404):
        bob.revise(membership | {"revision": 2}, active=True)


def test_outsiders_and_readers_write_nothing(space, bob):
    run, page = space.run(), space.page("taken")

    def assert_shut_out(*refusal):
        with refused(*refusal):
            bob.create("pages", space=space.id, slug="taken")
        with refused(*refusal):
            bob.create("page_revisions", run=run["id"], page=page["id"], title="x")
        with refused(*refusal):
            bob.create("space_members", space=space.id, account=bob.id, role="owner")

    assert_shut_out(400, "validation_missing_rel_records")
    membership = space.admit(bob, "reader")
    assert_shut_out(403)
    for record, change in [
        (run, {"status": "abandoned"}),
        (membership, {"role": "owner"}),
        (space.record, {"name": "Mine"}),
    ]:
        with refused(403):
            bob.revise(record, **change)


def test_a_space_keeps_an_active_owner(served, space, ann, bob):
    [own] = ann.records("space_members", filter=f"space = '{space.id}'")
    with refused(400, "needs an active owner"):
        ann.revise(own, active=False)
    absent = served.account("absent")
    space.admit(absent, "owner")
    served.superuser.update("users", absent.id, disabled=True)
    with refused(400, "needs an active owner"):
        ann.revise(own, role="editor")
    ann.create("space_members", space=space.id, account=bob.email, role="owner")
    assert ann.revise(own, role="reader")


def test_a_member_can_leave_a_space_that_has_no_owner(served, bob):
    place = served.superuser.create("spaces", name="x")["id"]
    member = served.superuser.create("space_members", space=place, account=bob.id, role="reader")
    assert bob.revise(member, active=False)


def test_a_personal_space_is_made_once_and_has_one_member(ann, bob):
    first, second = (ann.call("POST", "/api/wiki/spaces/personal") for _ in range(2))
    assert first["id"] == second["id"]
    with refused(400, "one member"):
        ann.create("space_members", space=first["id"], account=bob.id, role="reader")


def test_nothing_reaches_into_another_space(space, ann):
    other, run = Space(ann), space.run()
    with refused(400, "run's space"):
        space.write(run, other.page("a"), "x")
    with refused(400, "same space"):
        space.cite(space.write(run, space.page("a"), "x"), other.passage())


@pytest.mark.parametrize(
    ("body", "cited", "saying"),
    [
        ("Claim[^2]", False, "[^2] has no citation"),
        ("No marker", True, "citation 1 is not in the body"),
        ("See [[unwritten]]", False, "[[unwritten]] is not a published page"),
    ],
)
def test_a_broken_run_publishes_nothing_until_it_is_mended(space, ann, body, cited, saying):
    run, good, bad = space.run(), space.page("good"), space.page("bad")
    space.page("unwritten")
    space.write(run, good, "Fine")
    text = space.write(run, bad, body)
    if cited:
        space.cite(text, space.passage())
    with refused(400, saying):
        space.publish(run)
    assert ann.get("pages", good["id"])["published_revision"] == ""
    mended = space.write(run, bad, "See [[good|this]], and `[[code]]` or `[^3]`")
    assert space.publish(run)["manifest"][bad["id"]] == mended["id"]


def test_of_two_edits_from_one_base_the_second_must_rebase(space, ann):
    page, first, second = space.page("a"), space.run(), space.run()
    winner = space.write(first, page, "narwhal")
    space.write(second, page, "lost")
    old = space.publish(first)
    with refused(409, winner["id"]):
        space.publish(second)
    space.write(second, page, "beluga", base_revision=winner["id"])
    new = space.publish(second)
    assert (old["sequence"], new["sequence"]) == (1, 2)
    assert ann.search("pages", "narwhal", scope=old["id"])
    assert not ann.search("pages", "narwhal", scope=new["id"])


def test_one_search_covers_the_published_text_of_all_ones_spaces(space, ann, bob):
    def published(place, body, page=None, **values):
        run = place.run()
        text = place.write(run, page or place.page("a"), body, **values)
        place.publish(run)
        return text

    old, other = published(space, "old okapis"), published(Space(ann), "other okapis")
    new = published(space, "new okapis", {"id": old["page"]}, base_revision=old["id"])
    space.write(space.run(), space.page("draft"), "draft okapis")
    published(Space(bob), "hidden okapis")
    hits = ann.search("pages", "Where is the okapi?", match="best")
    assert {hit["id"] for hit in hits} == {new["id"], other["id"]}


def test_a_large_space_stores_only_changes_and_gives_whole_manifests(served, space, ann):
    first, second = space.run(), space.run()
    pages = [space.page(f"p{number}") for number in range(101)]
    manifest = {page["id"]: space.write(first, page, "tapir")["id"] for page in pages}
    old = space.publish(first)
    edit = space.write(second, pages[0], "quokka", base_revision=manifest[pages[0]["id"]])
    new, changes = space.publish(second), {pages[0]["id"]: edit["id"]}
    with closing(sqlite3.connect(served.data_dir / "data.db")) as data:
        query = "SELECT manifest, changes FROM publications WHERE id = ?"
        [(whole, stored)] = data.execute(query, [new["id"]])
    assert (whole, json.loads(stored)) == (None, changes)
    query = "SELECT manifest FROM publications WHERE space = ? ORDER BY sequence"
    read = [json.loads(row["manifest"]) for row in ann.sql(query, new["space"])]
    assert read == [manifest, manifest | changes]
    query = "SELECT p.id FROM publications p, json_each(p.manifest) page WHERE page.value = ?"
    assert ann.sql(query, edit["id"]) == [{"id": new["id"]}]
    assert new["manifest"] == manifest | changes
    assert ann.get("publications", old["id"])["manifest"] == manifest
    assert len(ann.search("pages", "tapir", scope=new["id"], limit=100)) == 100
    assert not ann.search("pages", "quokka", scope=old["id"])


def test_published_content_never_changes(served, space):
    run, page = space.run(), space.page("a")
    text = space.write(run, page, "x")
    space.publish(run)
    with refused(403, "never change"):
        served.superuser.update("page_revisions", text["id"], body="y")
    with refused(400, "no longer a draft"):
        space.cite(text, space.passage())
    with refused(400, "no longer a draft"):
        space.write(run, page, "y")


def test_a_passage_must_be_found_in_its_rendition(space, bob):
    source = space.source()
    rendition = space.rendition(source, "We ship\n on Tuesdays.")["id"]
    assert space.passage("ship on Tuesdays", source, rendition=rendition)
    with refused(400, "not in the rendition"):
        space.passage("ship on Fridays", source, rendition=rendition)
    # An outsider gets one answer, whether or not the guess is in the text.
    for guess in ("Tuesdays", "Fridays"):
        with refused(400, "validation_missing_rel_records"):
            Space(bob).passage(guess, rendition=rendition)
    with refused(400, "same source"):
        space.passage("Tuesdays", rendition=rendition)
    with refused(400, "validation_missing_rel_records"):
        Space(bob).rendition(source, "Forged")


def test_an_assistant_without_the_skill_is_not_sent_looking_for_a_publication(ann):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    told = ann.call("POST", "/mcp", json=message)["result"]["instructions"]
    assert "give the id of a row of `publications`" not in told

import random

import pytest

from pcx_worker.sdk.testing import refused
from support.history import assistant_of, changes, conflicts, undo, write
from support.worker import ROOT


def test_an_undo_puts_back_its_fields_and_keeps_the_edits_of_others(ann, bob):
    path = f"cards/{ann.create('cards', title='Old', note='Old')['id']}"
    change, card = write(ann, "PATCH", path, title="New", note="Old", **{"tags+": "a"})
    write(bob, "PATCH", path, note="Bob's")
    preview = undo(ann, change, dryRun=True)
    assert preview["steps"][0]["values"] == {"title": "Old", "tags": []}
    assert ann.get("cards", card["id"])["title"] == "New"
    done = undo(ann, change)
    assert ann.get("cards", card["id"]) == card | {"title": "Old", "tags": [], "note": "Bob's"}
    assert changes(ann, change=change)[0]["undoneBy"] == done["change"]
    [conflict] = conflicts(ann, change)
    assert (conflict["reason"], conflict["change"], conflict["record"]) == ("undone", change, "")
    undo(ann, done["change"])
    assert ann.get("cards", card["id"])["title"] == "New"


def test_conflicts_are_all_named_and_nothing_is_written(ann, bob):
    cards = [ann.create("cards", title="Old")["id"] for _ in range(4)]
    made = [write(ann, "PATCH", f"cards/{card}", title="New")[0] for card in cards]
    bob.update("cards", cards[0], title="Bob's")
    bob.update("cards", cards[1], title="Other")
    bob.update("cards", cards[1], title="New")
    bob.delete("cards", cards[2])
    found = {each["record"]: (each["reason"], each["fields"]) for each in conflicts(ann, *made)}
    assert found == {
        cards[0]: ("changed", ["title"]),
        cards[1]: ("changed", ["title"]),
        cards[2]: ("refused", []),
    }
    assert ann.get("cards", cards[3])["title"] == "New"


def test_a_deleted_record_returns_with_its_dependants_and_files(served, ann):
    board = ann.create("boards", name="Plans")["id"]
    card = ann.upload("cards", title="A", board=board, doc=("a.txt", b"kept"))
    served.superuser.update("cards", card["id"], pin="1234")
    follower = ann.create("cards", next=card["id"])
    change, _ = write(ann, "DELETE", f"boards/{board}")
    url = f"/api/files/cards/{card['id']}/{card['doc']}"
    assert ann.request("GET", url).status_code == 404
    undo(ann, change)
    assert [ann.get("cards", each["id"]) for each in (card, follower)] == [card, follower]
    assert served.superuser.get("cards", card["id"])["pin"] == "1234"
    assert ann.request("GET", url).content == b"kept"


def test_records_that_point_at_each_other_return_together(ann):
    board = ann.create("boards")["id"]
    first = ann.create("cards", board=board)
    second = ann.create("cards", board=board, next=first["id"])
    first = ann.update("cards", first["id"], next=second["id"])
    undo(ann, write(ann, "DELETE", f"boards/{board}")[0])
    assert [ann.get("cards", each["id"]) for each in (first, second)] == [first, second]


def test_a_replaced_file_returns_and_a_dry_run_does_not_lose_it(ann):
    card = ann.upload("cards", doc=("a.txt", b"old"))
    url = f"/api/collections/cards/records/{card['id']}"
    change = ann.request("PATCH", url, files={"doc": ("b.txt", b"new")}).headers["x-context-change"]
    undo(ann, change, dryRun=True)
    undo(ann, change)
    assert ann.request("GET", f"/api/files/cards/{card['id']}/{card['doc']}").content == b"old"


def test_a_create_is_not_undone_under_the_work_of_others(ann, bob):
    change, board = write(ann, "POST", "boards")
    card = bob.create("cards", board=board["id"])
    assert conflicts(ann, change)[0]["reason"] == "in use"
    bob.delete("cards", card["id"])
    bob.update("boards", board["id"], name="Bob's")
    assert conflicts(ann, change)[0]["reason"] == "changed"


def test_only_its_author_or_a_superuser_undoes_a_change(served, ann, bob):
    change, card = write(ann, "POST", "cards")
    with refused(404, "no change"):
        undo(bob, change)
    undo(served.superuser, change)
    with refused(404):
        ann.get("cards", card["id"])


def test_a_conflict_tells_nothing_of_a_hidden_row(ann, bob):
    told = []
    for text in ("second", "third"):
        path = f"secrets/{ann.create('secrets', owner=ann.id, text='first')['id']}"
        change, _ = write(ann, "PATCH", path, text="second")
        write(bob, "PATCH", path, owner=bob.id, text=text)
        told.append([(each["reason"], each["message"]) for each in conflicts(ann, change)])
    assert told[0] == told[1]


def test_a_hidden_row_does_not_return_as_the_callers(ann, bob):
    board = bob.create("boards")["id"]
    for _ in range(2):
        ann.create("drafts", text="private", board=board)
    (conflict,) = conflicts(bob, write(bob, "DELETE", f"boards/{board}")[0])
    assert (conflict["collection"], conflict["record"]) == ("", "")
    assert bob.sql("SELECT text FROM drafts") == []


def test_a_hidden_row_returns_unseen(ann, bob):
    board = bob.create("boards")["id"]
    pin = ann.create("pins", owner=ann.id, text="private", board=board)["id"]
    done = undo(bob, write(bob, "DELETE", f"boards/{board}")[0])
    assert ann.sql("SELECT text FROM pins WHERE id = ?", pin) == [{"text": "private"}]
    ann.update("pins", pin, text="public", owner=bob.id)
    assert "private" not in str(changes(bob, record=pin))
    assert done["writes"] == 1


def test_a_record_returns_to_its_author(shared):
    ann, bob = shared.account("ann"), shared.account("bob")
    draft = ann.create("drafts", text="By Ann")["id"]
    undo(bob, write(bob, "DELETE", f"drafts/{draft}")[0])
    assert bob.sql("SELECT owner FROM drafts WHERE id = ?", draft) == [{"owner": ann.id}]


def test_an_undo_brings_back_no_value_that_was_hidden(ann, bob):
    secret = ann.create("secrets", owner=ann.id, text="private")["id"]
    change = bob.request("POST", f"/api/redact/{secret}").headers["x-context-change"]
    ann.update("secrets", secret, owner=bob.id)
    assert conflicts(bob, change)[0]["reason"] == "final"
    bob.update("secrets", secret, text="mine")
    undo(bob, bob.request("POST", f"/api/redact/{secret}").headers["x-context-change"])
    assert bob.sql("SELECT text FROM secrets WHERE id = ?", secret) == [{"text": "mine"}]


def test_a_change_that_is_undone_and_redone_counts_again(ann, bob):
    made, card = write(ann, "POST", "cards")
    edit, _ = write(bob, "PATCH", f"cards/{card['id']}", note="Bob's")
    undo(bob, undo(bob, edit)["change"])
    assert conflicts(ann, made)[0]["reason"] == "changed"
    assert changes(bob, change=edit)[0]["undoneBy"] == ""
    undo(bob, edit)
    undo(ann, made)


def test_a_time_in_the_middle_of_a_change_takes_all_of_it(ann):
    helper = assistant_of(ann, "write")
    cards = helper.batch(*[("POST", "cards", {"title": "In a batch"})] * 20)
    undo(ann, grant=helper.id, since=changes(ann, record=cards[-1]["id"])[0]["at"])
    assert ann.records("cards", filter="title = 'In a batch'") == []


def test_a_grant_undoes_only_its_own_and_its_owner_undoes_the_grants(ann, bob):
    card, since = ann.create("cards")["id"], "2020-01-01"
    first, second = assistant_of(ann, "write:cards"), assistant_of(ann, "write")
    write(first, "PATCH", f"cards/{card}", title="First")
    others = [write(second, "PATCH", f"cards/{card}", note="Second")[0]]
    others.append(write(ann, "PATCH", f"cards/{card}", size=3)[0])
    for change in others:
        with refused(404, "no change"):
            undo(first, change)
    for caller, grant in [(first, second.id), (bob, second.id), (ann, "misspelt")]:
        with refused(404, "no grant"):
            undo(caller, grant=grant, since=since)
    with refused(403, "insufficient_scope"):
        undo(assistant_of(ann, "read"), grant=first.id, since=since)
    assert undo(ann, grant=second.id, since="2999-01-01")["undone"] == []
    undo(first, grant=first.id, since=since)
    assert [ann.get("cards", card)[key] for key in ("title", "note")] == ["", "Second"]
    ann.call("DELETE", f"/api/context/grants/{second.id}")
    assert undo(ann, grant=second.id, since=since)["undone"] == others[:1]
    assert [ann.get("cards", card)[key] for key in ("note", "size")] == ["", 3]


@pytest.mark.parametrize(
    "body",
    [{}, {"changes": "a"}, {"grant": "a"}, {"changes": ["a"], "since": "2026-01-01"}, {"all": 1}],
)
def test_a_malformed_undo_says_what_to_send(ann, body):
    with refused(400, "Send"):
        undo(ann, **body)


@pytest.mark.parametrize("seed", range(8))
def test_any_run_of_writes_undone_gives_back_the_values_before_it(served, ann, bob, seed):
    dice = random.Random(seed)
    boards = [ann.create("boards", name=f"{seed}-{n}")["id"] for n in range(3)]
    cards = [ann.create("cards", title="t", board=dice.choice(boards))["id"] for _ in range(4)]

    def state():
        return {
            r["id"]: r for table in ("boards", "cards") for r in served.superuser.records(table)
        }

    def values():
        choices = {
            "title": str(dice.random()),
            "size+": dice.randrange(5),
            "meta": dice.choice([None, {"a": [1, "é"]}, "text", 0]),
            "tags": dice.sample("abc", dice.randrange(3)),
            "board": dice.choice(["", *boards]),
            "next": dice.choice(["", *cards]),
        }
        return dict(dice.sample(sorted(choices.items()), 2))

    expected, made, ann = state(), [], assistant_of(ann, "write")
    for _ in range(25):
        kind = dice.choices(
            ["new", "edit", "delete", "board", "rename", "other"], [3, 6, 1, 1, 2, 3]
        )[0]
        names = {each.get("name") for each in state().values()}
        free = next(name for n in range(99) if (name := f"{seed}-{n}") not in names)
        if kind == "new" or not cards:
            made.append(write(ann, "POST", "cards", **values()))
            cards.append(made[-1][1]["id"])
        elif kind == "edit":
            made.append(write(ann, "PATCH", f"cards/{dice.choice(cards)}", **values()))
        elif kind == "delete":
            table, ids = dice.choice([("cards", cards), ("boards", boards)][: 1 + bool(boards)])
            made.append(write(ann, "DELETE", f"{table}/{dice.choice(ids)}"))
        elif kind == "board" or not boards:
            made.append(write(ann, "POST", "boards", name=free))
            boards.append(made[-1][1]["id"])
        elif kind == "rename":
            made.append(write(ann, "PATCH", f"boards/{dice.choice(boards)}", name=free))
        elif (card := dice.choice(cards)) in expected:
            expected[card]["note"] = bob.update("cards", card, note=str(dice.random()))["note"]
        alive = state()
        boards, cards = ([each for each in ids if each in alive] for ids in (boards, cards))
    if seed % 2:
        undo(ann, *(change for change, _ in made if change))
    else:
        undo(ann, grant=ann.id, since="2020-01-01")
    assert state() == expected


@pytest.fixture(scope="module")
def tasks(start_app):
    return start_app(ROOT / "apps/taskcontext").account("ann")


def test_hooks_derive_the_rest_again(tasks):
    project = tasks.create("projects", key="ONE", name="One")["id"]
    issue = tasks.create(
        "issues", project=project, title="A", status="done", resolution="completed"
    )
    change, _ = write(tasks, "PATCH", f"issues/{issue['id']}", status="todo", expected_revision=1)
    undo(tasks, change)
    issue = tasks.get("issues", issue["id"])
    assert (issue["status"], issue["resolution"], issue["revision"]) == ("done", "completed", 3)


def test_a_listed_create_is_undone_although_deletes_are_refused(tasks):
    first, project = write(tasks, "POST", "projects", key="TWO", name="Two")
    second, issue = write(tasks, "POST", "issues", project=project["id"], title="A")
    with refused(403):
        tasks.delete("issues", issue["id"])
    assert conflicts(tasks, first)[0]["reason"] == "in use"
    redo = undo(tasks, first, second)["change"]
    assert tasks.sql("SELECT id FROM projects WHERE key = 'TWO'") == []
    logged = tasks.sql("SELECT action, actor FROM audit_log WHERE record = ?", issue["id"])
    assert logged[-1] == {"action": "delete", "actor": tasks.id}
    undo(tasks, redo)
    assert tasks.get("issues", issue["id"])["key"] == "TWO-1"


def test_the_audit_log_names_the_grant(tasks):
    helper = assistant_of(tasks, "write:projects")
    project = helper.create("projects", key="SIX", name="Six")["id"]
    undo(tasks, grant=helper.id, since="2020-01-01")
    logged = tasks.sql('SELECT action, actor, "grant" FROM audit_log WHERE record = ?', project)
    assert {each["action"]: (each["actor"], each["grant"]) for each in logged} == {
        "create": (tasks.id, helper.id),
        "delete": (tasks.id, ""),
    }


def test_a_sent_notification_is_final(start_app):
    notify = start_app(ROOT / "apps/notifycontext")
    ann, bob = notify.account("ann"), notify.account("bob")
    change, _ = write(ann, "POST", "notifications", subject="Hi", body="x", recipients=[bob.id])
    assert [each["reason"] for each in conflicts(ann, change)] == ["final"]

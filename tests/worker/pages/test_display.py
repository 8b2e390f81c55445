"""pages.json: what stops the start, and what an account is told of it and of its rights."""

import json

import pytest
from hypothesis import given

from pcx_worker.config import load_config, parse_config
from pcx_worker.errors import StartupError
from pcx_worker.options import Options
from pcx_worker.pages.display import load_pages
from pcx_worker.pages.display.model import Pages
from pcx_worker.runtime import open_runtime
from pcx_worker.sdk import Collection, DateField, RelationField, SelectField, TextField
from support.filtered_app import create
from support.fuzzing import damaged_json, examples
from support.worker import ROOT

TABLES = {"notes": ["id", "title", "status", "due"], "replies": []}
LINKS = {"table": "replies", "by": "note", "target": "answer"}
CONFIG = parse_config(json.dumps({"authCollection": "users", "tables": TABLES}).encode())


@pytest.fixture
def load(app, tmp_path):
    status = SelectField("status", values=["draft", "final"])
    app.save(Collection("notes", [TextField("title"), TextField("pay"), status, DateField("due")]))
    app.save(Collection("replies", [RelationField("note", collection_id="notes", max_select=1)]))
    replies = app.find_collection("replies")
    replies.fields.append(RelationField("answer", collection_id=replies.id, max_select=1))
    app.save(replies)

    def load(content):
        path = tmp_path / "pages.json"
        if content is not None:
            path.write_bytes(content)
        return load_pages(app, CONFIG, path)

    return load


def view(**keys):
    return {"views": {"mine": {"title": "Mine", "table": "notes", **keys}}}


def notes(**keys):
    return {"tables": {"notes": keys}}


def replies(**keys):
    return {"tables": {"replies": keys}}


def document(**keys):
    return {"documents": {"notes": {"text": "title", **keys}}}


def test_the_file_is_optional_and_read_in_any_unicode_encoding(load):
    assert load(None) == Pages(version=1)
    text = json.dumps({"version": 1, **view(title="Café", where="fold(title) = :me")})
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert load(text.encode(encoding)).views["mine"].title == "Café"


def test_a_fault_is_named_with_its_key_and_remedy(load):
    faults = [
        ({"version": 2}, "version: found 2. Write 1."),
        ({"veiws": {}}, 'veiws: unknown key. Did you mean "views"?'),
        ({"home": ["note"]}, 'home: there is no view or table "note". Did you mean "notes"?'),
        (view(table="users"), 'views.mine.table: pocketcontext.json exposes no table "users"'),
        (view(columns=["pay"]), 'views.mine.columns: notes exposes no column "pay"'),
        (view(where="pay = ''"), "views.mine.where: no such column: pay"),
        (view(where="title = :you"), "unknown parameter :you. Use one of: :me."),
        (view(where="1); SELECT (2"), "this is more than one expression"),
        (view(when="title = ''"), "views.mine.when: no such column: title"),
        (view(filters={"status": "!drat"}), 'no value "drat". Did you mean "draft"?'),
        (view(board="title"), "notes.title is a text field. Name a select or relation field."),
        (view(actions=["Go"]), 'views.mine.actions: notes has no action "Go"'),
        (notes(fields={"title": {"date": "day"}}), "fields.title.date: notes.title is a text"),
        (notes(fields={"due": {"date": "week"}}), 'Write "day" or "moment".'),
        (notes(actions=[{"title": "Go"}]), "actions[0]: this action changes nothing"),
        (notes(actions=[{"title": "Go", "set": {"status": "x"}}]), 'status has no value "x"'),
        (notes(threads=[{"table": "replies", "by": "note"}]), 'exposes no column "body"'),
        (notes(fields={"status": {"otherwise": "draft"}}), 'otherwise: add "when"'),
        (notes(fields={"title": {"among": "a.b"}}), "title is a text field. Name a relation"),
        (replies(fields={"note": {"among": "replies.notes"}}), 'Did you mean "replies.note"?'),
        (document(text="body"), 'documents.notes.text: notes exposes no column "body"'),
        (document(links=LINKS), "links.target: replies.answer points at replies"),
        (notes(related=["replies"]), 'write "replies.RELATION"'),
        (notes(computed={"title": {"sql": "1"}}), "that no column of the table has"),
    ]
    for keys, message in faults:
        with pytest.raises(StartupError, match=r"pages\.json: ") as error:
            load(json.dumps({"version": 1, **keys}).encode())
        assert message in str(error.value)
    with pytest.raises(StartupError, match="the file is empty"):
        load(b"")


@pytest.mark.parametrize("name", ["chatcontext", "wikicontext", "accountcontext"])
def test_any_damage_loads_or_gives_a_printable_startup_error(tmp_path, name):
    source, path = ROOT / "apps" / name, tmp_path / "pages.json"
    config = load_config(source / "pocketcontext.json")
    folders = (
        tmp_path / "pb_data",
        source / "pb_migrations",
        tmp_path / "hooks",
        tmp_path / "public",
    )
    runtime = open_runtime(Options(*folders, context_config=None))

    @examples(20)
    @given(damaged_json(json.loads((source / "pages.json").read_bytes())))
    def check(content):
        path.write_bytes(content)
        try:
            load_pages(runtime.app, config, path)
        except StartupError as error:
            assert b"pages.json: " in str(error).encode()

    with runtime.closing:
        check()


def test_rights_follow_the_rules_and_are_for_accounts_only(filtered_app):
    alice, bob = filtered_app.newcomer(), filtered_app.newcomer()
    own, other = create(alice, title="Mine")["id"], create(bob, title="Theirs")["id"]

    def rights(caller, **body):
        return caller.post("/api/context/rights", json={"table": "notes", "ids": [own]} | body)

    assert rights(alice, ids=[other, own, "none"]).json() == {"update": [own], "delete": [own]}
    assert rights(alice, table="payslips").json() == {"update": [], "delete": []}
    assert rights(alice, table="users").status_code == 404
    assert rights(alice, ids=[own] * 501).status_code == 400
    assert rights(alice, ids=[1]).status_code == 400
    assert rights(filtered_app.superuser()).status_code == 403
    assert "pages" in alice.get("/api/context/info").json()
    assert "pages" in filtered_app.superuser().get("/api/context/info").json()

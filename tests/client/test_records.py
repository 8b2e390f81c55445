import os
import stat

import pytest

from support.filtered_app import create, rows

NOTES = "/api/collections/notes/records"


def test_a_record_is_created_read_changed_and_deleted(pcx, alice):
    folder = pcx("create", "folders", "-", stdin='{"name": "Café"}'.encode()).json
    note = pcx("create", "notes", {"title": "One", "folder": folder["id"]}).json
    assert pcx("update", "notes", note["id"], {"stars": 3}).json["revision"] == 2
    expanded = pcx("get", "notes", note["id"], "--expand", "folder").json
    assert (expanded["stars"], expanded["expand"]["folder"]["name"]) == (3, "Café")
    assert "--yes" in pcx("delete", "notes", note["id"], status=2).err
    pcx("delete", "notes", note["id"], "--yes")
    assert "HTTP 404" in pcx("get", "notes", note["id"], status=1).err


def test_a_misspelt_relation_is_refused_by_name(pcx, alice):
    note = pcx("create", "notes", {"title": "One"}).json
    refusal = pcx("get", "notes", note["id"], "--expand", "foldr", status=1).err
    assert '"notes" has no relation "foldr"' in refusal


def test_get_falls_back_to_sql_where_record_reads_are_locked(pcx, alice, filtered_app):
    own, other = (
        create(filtered_app.superuser(), "payslips", owner=who) for who in (alice.id, "bob")
    )
    assert pcx("get", "payslips", own["id"]).json["owner"] == alice.id
    assert "that you can see" in pcx("get", "payslips", other["id"], status=1).err


def test_validation_errors_are_named_by_field(pcx, alice):
    lines = pcx("create", "notes", {"stars": 9}, status=1).err.splitlines()
    assert sorted(line.split(":")[0] for line in lines[1:]) == ["  stars", "  title"]


def test_a_conflict_has_its_own_exit_status_in_a_batch_too(pcx, alice):
    note, stale = create(alice, title="One"), {"expected_revision": 7}
    pcx("update", "notes", note["id"], stale, status=4)
    request = {"method": "PATCH", "url": f"{NOTES}/{note['id']}", "body": stale}
    assert "requests.0: The note was changed" in pcx("batch", [request], status=4).err


def test_a_batch_links_records_by_a_new_id_and_is_all_or_nothing(pcx, alice):
    def requests(title):
        folder = pcx("newid").out.strip()
        return [
            {
                "method": "POST",
                "url": "/api/collections/folders/records",
                "body": {"id": folder, "name": alice.id},
            },
            {"method": "POST", "url": NOTES, "body": {"title": title, "folder": folder}},
        ]

    assert "requests.1.title" in pcx("batch", requests(""), status=1).err
    assert "1,200,notes," in pcx("batch", requests("One"), "--csv").out
    joined = "SELECT title FROM folders LEFT JOIN notes ON folder = folders.id"
    assert rows(alice, f"{joined} WHERE name = '{alice.id}'") == [["One"]]


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["frobnicate"],
        ["create", "notes"],
        ["create", "notes", "{"],
        ["create", "notes", "[]"],
        ["create", "notes", '{"stars": NaN}'],
        ["create", "notes", '{"title": "\udcff"}'],
        ["get", "notes", ".."],
        ["batch", "7"],
        ["batch", [7]],
        ["batch", [{"method": "PATCH", "url": f"{NOTES}/a", "data": {"title": "Lost"}}]],
        ["batch", [{"method": "POST", "url": "notes", "body": {}}]],
        ["batch", [{"method": "PUT", "url": f"{NOTES}/a", "body": {}}]],
        ["request", "GET", "api/health"],
        ["upload", "notes", "files", "absent.txt"],
        ["traces", "report", "--since", "yesterday"],
        ["--url", "127.0.0.1:1", "schema"],
    ],
    ids=ascii,
)
def test_wrong_usage_exits_2(pcx, alice, words):
    outcome = pcx(*words, status=2)
    assert (outcome.out, bool(outcome.err)) == ("", True)


def test_a_refusal_without_a_cause_comes_with_advice(pcx, alice):
    assert "a key or a name" in pcx("update", "notes", "NOTE-1", {}, status=1).err
    assert (
        "a key or a name" in pcx("batch", [{"method": "DELETE", "url": f"{NOTES}/a"}], status=1).err
    )
    assert "pcx schema" in pcx("create", "note", {}, status=1).err
    assert "rules" not in pcx("create", "notes", {}, status=1).err


def test_an_id_cannot_change_the_route(pcx, alice):
    note = create(alice, title="One")
    pcx("delete", "notes", f"{note['id']}?x=1", "--yes", status=1)
    assert rows(alice, "SELECT title FROM notes") == [["One"]]


def test_request_calls_an_apps_own_route(pcx, alice):
    outcome = pcx("request", "post", "/api/echo/é è", {"a": 1})
    assert outcome.json == {"word": "é è", "body": {"a": 1}}
    assert outcome.out.endswith("}\n")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"title": "One", "title": "Two"}', 'in fields.json: "title" is given twice'),
        ('{"title": "One",}', "invalid JSON in fields.json: "),
        ("\n", "fields.json is empty"),
    ],
)
def test_a_bad_json_file_is_named_with_its_fault(pcx, alice, home, content, complaint):
    (home / "fields.json").write_text(content)
    assert complaint in pcx("create", "notes", "@fields.json", status=2).err


def test_files_go_up_and_come_back_whole_and_private(pcx, alice, home):
    content = os.urandom(300_000)
    (home / 'my "photo".bin').write_bytes(content)
    note = pcx("upload", "notes", "files", 'my "photo".bin', "--data", {"title": "Photo"}).json
    saved = home / pcx("download", "notes", note["id"], "files").json["path"]
    assert (saved.name, saved.read_bytes()) == (note["files"][0], content)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert "--force" in pcx("download", "notes", note["id"], "files", status=2).err
    pcx("download", "notes", note["id"], "files", "--force")
    missing = pcx("download", "notes", note["id"], "files", "-o", "absent/x", status=2)
    assert "absent" in missing.err

    (home / "words.txt").write_text("Hello")
    names = pcx("upload", "notes", "files+", "words.txt", "--id", note["id"]).json["files"]
    assert names[1] in pcx("download", "notes", note["id"], "files", status=2).err
    assert (
        pcx("download", "notes", note["id"], "files", "--name", names[1], "-o", "-").out == "Hello"
    )


def test_another_account_cannot_download_a_file(pcx, alice, filtered_app, home, monkeypatch):
    (home / "words.txt").write_text("Hello")
    note = pcx("upload", "notes", "files", "words.txt", "--data", {"title": "Mine"}).json
    monkeypatch.setenv("PCX_TOKEN", filtered_app.newcomer().token)
    pcx("download", "notes", note["id"], "files", "--name", note["files"][0], "-o", "out", status=1)
    assert [path.name for path in home.iterdir()] == ["words.txt"]


def test_a_create_that_a_rule_refuses_names_the_rules(pcx, chat, monkeypatch):
    visitor = chat.user("outsider@example.com")
    monkeypatch.setenv("PCX_TOKEN", visitor.token)
    words = "--url", chat.url, "create", "team_members", {"account": visitor.record["id"]}
    assert "rules may not let your account" in pcx(*words, status=1).err

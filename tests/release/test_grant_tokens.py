"""Servers that know no scopes must not take a grant's tokens."""

from support.filtered_app import FilteredApp
from support.grants import grant
from support.pocketbase import POCKETBASE, serving


def test_pocketbase_and_the_released_worker_refuse_them(released, tmp_path):
    with FilteredApp(tmp_path / "app") as app:
        alice = app.newcomer()
        upload = {"data": {"title": "One"}, "files": {"files": ("a.txt", b"private")}}
        note = alice.post("/api/collections/notes/records", **upload).json()
        callers = alice, grant(app, alice, "read")
        file_tokens = [each.post("/api/files/token").json()["token"] for each in callers]
    file = f"/api/files/notes/{note['id']}/{note['files'][0]}"
    refresh = "/api/collections/users/auth-refresh"
    moved = tmp_path / "moved"
    moved.mkdir()
    app.data_dir.rename(moved / "pb_data")
    tokens = {"login": alice.token, "grant": callers[1].token}
    for program in (released.bin / "pcx-worker", POCKETBASE):
        with serving(program, moved, tokens) as server:
            answers = [server.request("POST", refresh, name) for name in tokens]
            answers += [server.request("GET", file, params={"token": each}) for each in file_tokens]
        assert [each.status_code for each in answers] == [200, 401, 200, 404]

"""The data folder of an app that enforces its policy is closed when PocketBase serves it."""

import shutil
from pathlib import Path

from pcx_worker.sdk.testing import start_app  # noqa: F401
from support.pocketbase import POCKETBASE, serving

CHAT = Path(__file__).parents[2] / "apps" / "chatcontext"


def test_pocketbase_shows_and_changes_nothing_of_the_chat(start_app, tmp_path):  # noqa: F811
    chat = start_app(CHAT)
    ann, root = chat.account("ann"), chat.superuser
    thread = ann.create("conversations", kind="support", title="Help")
    message = ann.create("messages", conversation=thread["id"], body="Secret")
    attached = ann.upload("attachments", message=message["id"], file=("a.txt", b"Secret"))
    tables = [table["name"] for table in ann.call("GET", "/api/context/schema")["tables"]]
    chat.stop()
    shutil.copytree(chat.data_dir, tmp_path / "pb_data")

    with serving(POCKETBASE, tmp_path, {"ann": ann.token, "root": root.token}) as server:
        token = server.expect("POST", "/api/files/token", "ann")["token"]
        messages = "/api/collections/messages/records"
        path = f"{messages}/{message['id']}"
        file = f"/api/files/attachments/{attached['id']}/{attached['file']}"
        for who in ("ann", None):
            for table in tables:
                listed = server.request("GET", f"/api/collections/{table}/records", who)
                assert listed.status_code == 403, table
            post = {"conversation": thread["id"], "body": "More", "author": ann.id}
            for answer in (
                server.request("GET", path, who),
                server.request("PATCH", path, who, json={"body": "Changed"}),
                server.request("DELETE", path, who),
                server.request("POST", messages, who, json=post),
                server.request("GET", file, params={"token": token if who else ""}),
            ):
                assert answer.status_code in (400, 403, 404), answer.request
        assert [each["body"] for each in server.expect("GET", messages)["items"]] == ["Secret"]

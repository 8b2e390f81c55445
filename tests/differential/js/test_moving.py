"""An app's data moves from PocketBase to pcx and back, and no migration runs twice."""

import shutil
from pathlib import Path

from support.pocketbase import PCX_WORKER, POCKETBASE, add_superuser, serving

SHELVES = "/api/collections/shelves/records"
ADD_SHELF = 'migrate((app) => void require(`${__hooks}/lib/rows.js`).add(app, "shelves", %s));'


def test_each_server_applies_only_what_the_other_has_not(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("app"), tmp_path / "app")
    add_superuser(POCKETBASE, folder)
    tokens = None
    for count, program in enumerate((POCKETBASE, PCX_WORKER, POCKETBASE), 2):
        migration = folder / "pb_migrations" / f"180000000{count}_shelf.js"
        migration.write_text(ADD_SHELF % f'{{ label: "by {program.name}" }}')
        with serving(program, folder, tokens) as server:
            tokens = server.tokens
            assert server.expect("GET", SHELVES)["totalItems"] == count
            server.expect("POST", "/api/collections/orders/records", json={"title": "moved"})
            assert (
                server.expect("GET", "/api/collections/journal/records")["totalItems"] == count - 1
            )

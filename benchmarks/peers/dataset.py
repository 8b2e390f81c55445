"""One app folder with 100,000 deals and an account, which every server gets a copy of."""

import random
from pathlib import Path

from pcx_worker.access import tokens
from pcx_worker.options import Options
from pcx_worker.runtime import open_app
from pcx_worker.sdk import AutodateField, Collection, NumberField, SelectField, TextField

ROWS = 100_000
STAGES = ["lead", "qualified", "proposal", "won", "lost"]
COLUMNS = ["id", "title", "company", "region", "stage", "amount", "created"]
CONFIG = {"authCollection": "users", "tables": {"deals": COLUMNS}}
SIGNED_IN = "@request.auth.id != ''"


def build(folder: Path) -> str:
    """Returns the account's token, which pcx and PocketBase both accept."""
    folders = (folder / name for name in ("pb_data", "pb_migrations", "pb_hooks", "pb_public"))
    with open_app(Options(*folders, context_config=None)) as app, app.transaction() as transaction:
        deals = Collection(
            "deals",
            [
                TextField("title", required=True),
                TextField("company"),
                TextField("region"),
                SelectField("stage", values=STAGES),
                NumberField("amount"),
                AutodateField("created", on_create=True),
            ],
            list_rule=SIGNED_IN,
            view_rule=SIGNED_IN,
            create_rule=SIGNED_IN,
        )
        deals.add_index("deals_by_region", "region, id")
        app.save(deals)
        insert = f"INSERT INTO deals ({', '.join(COLUMNS)}) VALUES (?, ?, ?, ?, ?, ?, ?)"
        chance = random.Random(1)
        transaction.connection.executemany(insert, (_deal(n, chance) for n in range(ROWS)))
        settings = app.settings.copy()
        settings.batch.enabled, settings.batch.max_requests = True, 50
        # Sixteen batches queue for one writer, and PocketBase counts the wait in its timeout.
        settings.batch.timeout = 60
        app.save(settings)
        account = app.new_record("users", {"email": "bench@example.com"})
        account.set_random_password()
        app.save(account)
        return tokens.auth_token(account)


def _deal(number: int, chance: random.Random) -> tuple[object, ...]:
    return (
        f"{number:015}",
        f"Renewal of contract {number} for the coming year",
        f"Company {chance.randrange(5000)}",
        f"region{number % 100}",
        chance.choice(STAGES),
        chance.randrange(1000, 900_000),
        f"2026-{number % 12 + 1:02}-{number % 28 + 1:02} 09:30:00.000Z",
    )

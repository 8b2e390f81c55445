"""The migration that makes a publication of the wiki list only its changes."""

import json
import shutil
from contextlib import contextmanager

import pytest

from pcx_worker.migrations import apply_pending, migration_files, revert_last
from pcx_worker.options import Options
from pcx_worker.runtime import migration_loader, open_runtime
from support.worker import ROOT

MANIFESTS = [{"a": "a1"}, {"a": "a1", "b": "b1"}, {"a": "a2", "b": "b1"}]


@contextmanager
def before_the_migration(folder):
    """Yields the app, and a function that migrates it up or down."""
    parts = ("pb_migrations", "pb_hooks", "pb_public", "pocketcontext.json")
    options = Options(folder / "pb_data", *(folder / name for name in parts))
    with (runtime := open_runtime(options)).closing:
        app, migrations = runtime.app, options.migrations_dir
        load = migration_loader(app, options)
        later = len(list(migrations.glob("[5-9]_*.py")))
        assert later < len(migration_files(migrations))

        def migrate(up):
            assert (
                apply_pending(app, migrations, load)
                if up
                else revert_last(app, migrations, load, later)
            )

        migrate(up=False)
        yield app, migrate


@pytest.mark.parametrize(("budget", "cleared"), [(10_000, 0), (30, 2)])
def test_old_manifests_stay_within_a_budget_and_none_is_lost(tmp_path, budget, cleared):
    folder = shutil.copytree(ROOT / "apps" / "wikicontext", tmp_path / "wiki")
    script = folder / "pb_migrations" / "5_publish_changes.py"
    script.write_text(script.read_text().replace("512 * 1024 * 1024", str(budget)))
    with before_the_migration(folder) as (app, migrate):

        def stored(column):
            rows = app.sql(f"SELECT {column} AS value FROM publications ORDER BY sequence")
            return [json.loads(row["value"] or "null") for row in rows]

        for sequence, manifest in enumerate(MANIFESTS, 1):
            app.sql(
                "INSERT INTO publications (space, sequence, manifest) VALUES ('s', ?, ?)",
                [sequence, json.dumps(manifest)],
            )
        migrate(up=True)
        assert stored("changes") == [{"a": "a1"}, {"b": "b1"}, {"a": "a2"}]
        assert stored("manifest") == [None] * cleared + MANIFESTS[cleared:]
        migrate(up=False)
        assert stored("manifest") == MANIFESTS

"""What every bundled app has in common."""

import json
import re
import tomllib

import pytest
import yaml

from pcx_worker import __version__
from pcx_worker.appcode import entry_point
from pcx_worker.cli.inspect import review_policy
from pcx_worker.migrations import apply_pending, migration_files, revert_last
from pcx_worker.options import Options
from pcx_worker.runtime import migration_loader, open_runtime
from pcx_worker.sdk import AppEvent, conventions, testing
from pcx_worker.values import passwords
from support.skills import skill_of
from support.worker import ROOT

FOLDERS = sorted(path.parent for path in ROOT.glob("apps/*/pocketcontext.json"))
every_app = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def config_of(folder):
    return json.loads((folder / "pocketcontext.json").read_text())


def options_for(folder, data_dir):
    parts = ("pb_migrations", "pb_hooks", "pb_public", "pocketcontext.json")
    return Options(data_dir, *(folder / name for name in parts))


def test_the_ten_apps_are_in_the_bundled_configuration():
    listed = tomllib.loads((ROOT / "etc" / "apps.toml").read_text())["apps"].values()
    assert sorted((ROOT / "etc" / app["path"]).resolve() for app in listed) == FOLDERS
    assert len(FOLDERS) == 10


@every_app
def test_an_app_is_pinned_to_this_server_and_adopts_the_maintenance_contract(folder):
    assert (folder / "POCKETCONTEXT_VERSION").read_text().strip() == __version__
    assert config_of(folder)["maintenance"]["adopted"]


@every_app
def test_no_app_traces_the_literals_of_a_query(folder):
    assert config_of(folder).get("tracing", {}).get("captureSql") in (None, "redacted")


@every_app
def test_a_skill_has_valid_front_matter_and_names_every_table(folder):
    skill = skill_of(folder)
    header = yaml.safe_load(re.match(r"---\n(.*?)\n---\n", skill, re.S)[1])
    assert header.keys() == {"name", "description"}
    assert header["name"] == folder.name
    assert 0 < len(header["description"]) <= 1024
    assert [table for table in config_of(folder)["tables"] if f"`{table}`" not in skill] == []


@every_app
def test_the_first_steps_of_a_skill_quote_no_sample_row(folder):
    before_the_examples = skill_of(folder).partition("## Examples")[0]
    assert not re.search(r"\b[a-z]+0\d*[1-9]\b", before_the_examples)


@pytest.fixture(scope="module", params=FOLDERS, ids=lambda folder: folder.name)
def runtime(request, tmp_path_factory):
    opened = open_runtime(options_for(request.param, tmp_path_factory.mktemp("data")))
    with opened.closing:
        yield opened


def test_an_app_draws_no_warning(runtime, monkeypatch):
    monkeypatch.setattr(passwords, "DEFAULT_COST", 4)
    with pytest.raises(InterruptedError), runtime.app.transaction():
        assert review_policy(runtime) == []
        raise InterruptedError  # The other tests want the app empty.


def test_a_filtered_app_is_closed_without_its_policy(runtime):
    """As on PocketBase, which knows only the rules."""
    for table in runtime.config.tables if runtime.config.snapshot else ():
        collection = runtime.app.find_collection(table)
        assert (collection.list_rule, collection.view_rule) == (None, None), table
        assert conventions.SIGNED_IN not in (collection.update_rule, collection.delete_rule)


def test_an_app_exposes_and_explains_each_field(runtime):
    for table, columns in runtime.config.tables.items():
        fields = [each for each in runtime.app.find_collection(table).fields if not each.hidden]
        assert columns in ([], [each.name for each in fields])
        assert {each.name for each in fields if not each.help} <= {"id", "created", "updated"}


def test_an_app_starts_under_the_lock(runtime):
    runtime.app.db.gate.lock()
    try:
        with (again := open_runtime(runtime.options)).closing:
            assert again.app.db.gate.locked
            again.app.on.serve.trigger(AppEvent(again.app))
    finally:
        runtime.app.db.gate.unlock()


def test_an_app_full_of_data_can_be_migrated_down_and_up_again(runtime, monkeypatch):
    monkeypatch.setattr(passwords, "DEFAULT_COST", 4)
    app, migrations = runtime.app, runtime.options.migrations_dir
    load = migration_loader(app, runtime.options)
    with app.transaction():
        entry_point(migrations.parent / "sample_data.py", "load")(app)
    assert revert_last(app, migrations, load, len(migration_files(migrations)))
    assert [each.name for each in app.collections.all() if not each.system] == ["users"]
    assert apply_pending(app, migrations, load)


def test_every_public_name_of_the_conventions_and_the_fixture_is_documented():
    page = (ROOT / "docs" / "apps.md").read_text()
    names = (*conventions.__all__, *testing.__all__)
    assert [name for name in names if not re.search(rf"`@?{name}\b", page)] == []

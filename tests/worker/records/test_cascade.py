"""What a large cascade may cost, in time and in memory."""

import itertools
import math
import tracemalloc
from contextlib import suppress
from types import SimpleNamespace

import pytest

from pcx_worker import memory
from pcx_worker.api import collections
from pcx_worker.errors import ApiError, OperationError, StartupError
from pcx_worker.history import entries
from pcx_worker.lifecycle.launch import boot
from pcx_worker.records import cascade
from pcx_worker.sdk import RelationField, TextField

HOOKS = ("delete", "delete_execute", "after_delete_success")


@pytest.fixture
def family(app, define):
    def make(count, size=1, cascade_delete=True):
        define(name="parents")
        link = RelationField("parent", collection_id="parents", cascade_delete=cascade_delete)
        define(link, TextField("text"), name="children")
        parent = app.create("parents", {})
        app.sql(
            "WITH RECURSIVE each(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each LIMIT ?) "
            "INSERT INTO children (parent, text) SELECT ?, ? FROM each",
            [count, parent.id, "a" * size],
        )
        return parent

    return make


@pytest.fixture
def slow(app, monkeypatch):
    """Each look at the clock takes a second, and a cascade has ten."""
    monkeypatch.setattr(cascade, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    app.cascade_seconds = 10


@pytest.fixture
def reservation(monkeypatch):
    monkeypatch.setenv(memory.LIMIT_VARIABLE, str(4 * memory.MIB))
    return memory.Reservation(memory.Budget())


def linked(app):
    return app.sql("SELECT count(*) AS n FROM children JOIN parents ON parents.id = parent")[0]["n"]


@pytest.mark.parametrize("cascade_delete", [True, False])
def test_a_cascade_that_takes_too_long_is_undone_and_names_the_way_out(
    app, family, slow, cascade_delete
):
    parent = family(15, cascade_delete=cascade_delete)
    with pytest.raises(ApiError, match=r"over 10 seconds.*some of them first.*PCX_CASCADE_SECONDS"):
        app.delete(parent)
    assert linked(app) == 15
    for child in app.find_records("children")[:8]:
        app.delete(child)
    app.delete(parent)
    assert app.count_records("parents") == 0


def test_code_that_ignores_the_refusal_cannot_commit_half_a_cascade(app, family, slow):
    parent = family(15)
    with pytest.raises(OperationError, match="rolled back"), app.transaction(), suppress(ApiError):
        app.delete(parent)
    assert linked(app) == 15


def test_each_delete_of_a_transaction_has_its_own_time(app, family, slow):
    parents = [family(7), app.create("parents", {})]
    with app.transaction():
        for _ in range(7):
            app.create("children", {"parent": parents[1].id})
        for parent in parents:
            app.delete(parent)
    assert app.count_records("children") == 0


@pytest.mark.parametrize("name", ["children", "parents"])
def test_a_truncate_has_the_time_of_one_cascade_for_all_its_deletes(app, family, slow, name):
    family(6)
    other = app.create("parents", {})
    for _ in range(6):
        app.create("children", {"parent": other.id})
    with pytest.raises(ApiError, match=r"collection's records .* over 10 seconds"):
        collections.delete_all_records(app, app.find_collection(name))
    assert linked(app) == 12


def test_a_truncate_takes_every_page_of_records_but_none_that_its_hooks_add(
    app, family, monkeypatch
):
    monkeypatch.setattr(collections, "IDS_AT_ONCE", 2)
    family(5)

    def replace(event):
        app.create("children", {"text": "new"})
        event.next()

    app.on.record_delete.bind(replace, "children")
    collections.delete_all_records(app, app.find_collection("children"))
    assert [each["text"] for each in app.find_records("children")] == ["new"] * 5


def test_only_a_server_limits_the_time(app, options, monkeypatch):
    assert app.cascade_seconds == math.inf
    monkeypatch.setenv(cascade.LIMIT_VARIABLE, "7")
    runtime = boot(options, "never")
    with runtime.closing:
        assert runtime.app.cascade_seconds == 7
    monkeypatch.setenv(cascade.LIMIT_VARIABLE, "0")
    assert cascade.configured_seconds() == math.inf
    monkeypatch.setenv(cascade.LIMIT_VARIABLE, "long")
    with pytest.raises(StartupError, match="must be a number"):
        cascade.configured_seconds()


@pytest.mark.parametrize("cascade_delete", [True, False])
def test_rows_without_hooks_are_not_kept_until_the_commit(app, family, reservation, cascade_delete):
    parent = family(400, 5000, cascade_delete)
    app.on.record_after_delete_success.bind(lambda event: event.next(), "parents")
    tracemalloc.start()
    try:
        with reservation:
            app.delete(parent)
        assert tracemalloc.get_traced_memory()[1] < 400 * 5000 / 4
    finally:
        tracemalloc.stop()
    assert app.count_records("parents") == 0


def test_rows_that_hooks_keep_must_fit_in_memory(app, family, reservation):
    parent = family(400, 5000)
    app.on.record_after_delete_success.bind(lambda event: event.next(), "children")
    with reservation, pytest.raises(memory.ShortOfMemory):
        app.delete(parent)
    with reservation, pytest.raises(memory.ShortOfMemory):
        collections.delete_all_records(app, app.find_collection("children"))
    assert linked(app) == 400


@pytest.mark.parametrize("hook", [*HOOKS, None])
def test_each_hook_and_the_history_see_every_row(app, family, hook):
    parent, seen = family(3), []
    if hook:
        getattr(app.on, f"record_{hook}").bind(lambda e: seen.append(e.next()), "children")
    app.delete(parent)
    with app.db.reading() as connection:
        logged = list(entries.select(connection, "action = 'delete' AND origin = 'cascade'"))
    assert [set(each.before.values()) for each in logged] == [{parent.id, "a"}] * 3
    assert len(seen) == (3 if hook else 0)

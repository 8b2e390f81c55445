"""A hook that runs away is stopped and named. Its write is undone, and the next one works."""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import pytest

from pcx_worker.js.engine import vm, watchdog

HOOK = """
onRecordCreateRequest((e) => e.app.runInTransaction(() => {
  e.next();
  if (e.record.get("text") === "bad") { %s }
}), "notes");
"""
MEBIBYTE = 1024 * 1024


@pytest.fixture(autouse=True)
def tight_limits(monkeypatch):
    monkeypatch.setattr(vm, "HEAP_LIMIT", 24 * MEBIBYTE)
    monkeypatch.setattr(watchdog, "TICK_SECONDS", 0.02)


def run_away(start, script):
    scripted = start(HOOK % script)
    statuses = [scripted.add_note(text) for text in ("before", "bad", "after")]
    assert scripted.notes() == ["before", "after"]
    assert statuses[::2] == [200, 200]
    return statuses[1]


def stopped(logged):
    [line] = [line for line in logged if "JavaScript was stopped" in line]
    assert re.search(r"(onRecordCreate\w*|route GET /a) at main\.pb\.js:2", line)
    return line


@pytest.mark.parametrize(
    "script",
    [
        "for (;;) {}",
        "for (;;) try { for (;;) {} } catch {}",
        "for (;;) try { e.app.countRecords('notes'); } catch {}",
        "/(a+)+$/.test('a'.repeat(60) + 'b');",
    ],
)
def test_an_endless_loop_is_stopped(start, logged, monkeypatch, script):
    monkeypatch.setattr(watchdog._watchdog, "_cpu_limit", 0.4)
    assert run_away(start, script) == 500
    assert "ran for over 0.4 seconds" in stopped(logged)


@pytest.mark.parametrize(
    "script",
    [
        "const all = []; for (;;) all.push(new Array(10000).fill(1));",
        "const all = []; for (;;) all.push({});",
        "globalThis.kept = []; for (;;) kept.push({ text: 'x'.repeat(500) });",
    ],
)
def test_a_full_heap_stops_the_hook(start, logged, script):
    assert run_away(start, script) == 500
    assert "memory" in stopped(logged)


@pytest.mark.parametrize("limit", ["MAX_GROWTH", "PRESSED_BYTES"])
def test_memory_held_outside_the_heap_counts_too(start, logged, monkeypatch, limit):
    monkeypatch.setattr(watchdog, limit, 16 * MEBIBYTE)
    script = "for (let n = 0; n < 20000; n++) e.set(`${n}`, 'x'.repeat(10000));"
    assert run_away(start, script) == 500
    assert "took too much memory" in stopped(logged)


def test_a_thrown_null_is_an_ordinary_error(start, logged):
    assert run_away(start, "throw null;") == 400
    assert "null at onRecordCreateRequest at main.pb.js:2" in logged[-1]


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def test_the_servers_own_work_is_not_counted_against_a_middleware(start, monkeypatch):
    monkeypatch.setattr(watchdog._watchdog, "_cpu_limit", 0.2)
    scripted = start("routerUse((e) => e.next());")
    scripted.app.route("GET", "/a")(lambda event: event.json(200, compute(0.5)))
    assert scripted.request("GET", "/a") == (200, None)


def test_a_loop_below_a_middleware_is_stopped_under_its_own_name(start, logged, monkeypatch):
    monkeypatch.setattr(watchdog._watchdog, "_cpu_limit", 0.2)
    scripted = start('routerUse((e) => e.next());\nrouterAdd("GET", "/a", () => { for (;;); });')
    assert scripted.request("GET", "/a")[0] == 500
    stopped(logged)


def test_a_long_migration_or_start_is_not_stopped(start, monkeypatch):
    monkeypatch.setattr(watchdog._watchdog, "_cpu_limit", 0.1)
    work = "const end = Date.now() + 400; while (Date.now() < end);"
    note = 'app.save(new Record(app.findCollectionByNameOrId("notes"), { text: "migrated" }));'
    migration = {"pb_migrations/2_long.js": f"migrate((app) => {{ {work} {note} }});"}
    scripted = start(f"onBootstrap((e) => {{ e.next(); {work} }});", migration)
    assert scripted.notes() == ["migrated"]


def test_a_call_that_has_just_ended_is_not_stopped():
    runtime = Mock(waiting_for_chain=False)
    watch = watchdog.Watch(runtime, time_factor=1)
    with watch:
        watch.used = 2
    watch.inspect(memory=0, cpu_limit=1)
    runtime.stop.assert_not_called()


def test_endless_recursion_is_an_ordinary_error(start, logged):
    assert run_away(start, "const down = () => down() + 1; down();") == 400
    assert "Maximum call stack size exceeded at main.pb.js:4" in logged[-1]


def test_a_hook_that_triggers_itself_is_stopped(start, logged):
    scripted = start("""
onRecordCreate((e) => {
  if (e.record.get("text") === "bad") e.app.save(e.record.fresh());
  e.next();
}, "notes");
""")
    assert [scripted.add_note(text) for text in ("bad", "good")] == [500, 200]
    assert scripted.notes() == ["good"]
    assert "nested too deeply" in stopped(logged)


def test_hooks_nested_by_a_long_batch_do_not_overflow_the_threads_stack(start, logged, request):
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    hook = "onRecordCreateRequest((e) => e.app.runInTransaction(() => e.next()));"
    scripted = start("\n" + hook * 5)
    scripted.app.settings.batch.enabled = True
    scripted.app.settings.batch.max_requests = scripted.app.settings.batch.timeout = 1000
    write = {"method": "POST", "url": "/api/collections/notes/records", "body": {"text": "a"}}

    def send(count):
        return scripted.request("POST", "/api/batch", {"requests": [write] * count})[0]

    with ThreadPoolExecutor(1) as thread:
        assert list(thread.map(send, (100, 1000))) == [200, 500]
    assert len(scripted.notes()) == 100
    assert "nested too deeply" in stopped(logged)


def test_an_endless_chain_of_promises_is_stopped(start, logged, monkeypatch):
    monkeypatch.setattr(watchdog._watchdog, "_cpu_limit", 0.8)
    scripted = start("""
routerAdd("GET", "/a", (e) => { const again = () => void Promise.resolve().then(again); again(); });
""")
    scripted.request("GET", "/a")
    assert "ran for over" in stopped(logged)
    assert scripted.add_note("after") == 200


def test_a_hook_that_only_waits_is_named_and_not_stopped(start, logged, monkeypatch):
    monkeypatch.setattr(watchdog, "SLOW_WAIT_SECONDS", 0.05)
    scripted = start("""
routerAdd("GET", "/a", (e) => { while (!e.app.store().get("go")) sleep(10); e.json(200, 1); });
""")

    def release(event, **facts):
        logged.append(f"{event} {facts}")
        scripted.app.store["go"] = True

    monkeypatch.setattr(watchdog.log, "warning", release)
    assert scripted.request("GET", "/a") == (200, 1)
    assert "still running" in logged[-1]
    assert "route GET /a at main.pb.js:2" in logged[-1]

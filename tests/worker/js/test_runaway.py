"""A hook that runs away is stopped and named. Its write is undone, and the next one works."""

import re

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
    monkeypatch.setattr(watchdog._watchdog, "_cpu_limit", 0.8)
    assert run_away(start, script) == 500
    assert "ran for over 0.8 seconds" in stopped(logged)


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


def test_memory_held_outside_the_heap_counts_too(start, logged, monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_GROWTH", 16 * MEBIBYTE)
    script = "for (let n = 0; n < 20000; n++) e.set(`${n}`, 'x'.repeat(10000));"
    assert run_away(start, script) == 500
    assert "took too much memory" in stopped(logged)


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

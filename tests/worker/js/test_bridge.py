"""Values, objects and errors on their way between Python and JavaScript."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcx_worker.js.engine import vm
from pcx_worker.js.engine.codec import Codec
from support.worker import wait_for

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53), 2**53)
    | st.floats(-1e15, 1e15)
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text(max_size=3) | st.sampled_from(["__proto__", "length"]), inner)
    ),
    max_leaves=8,
)


def test_any_json_comes_back_as_it_went(start):
    scripted = start("""
        routerAdd("POST", "/a", (e) => e.json(200, [
          e.requestInfo().body.value,
          JSON.parse(toString(e.request.body)).value,
          JSON.parse(JSON.stringify(e.requestInfo().body)).value,
        ]));
    """)

    @given(JSON)
    @settings(max_examples=80)
    def check(value):
        assert scripted.request("POST", "/a", {"value": value}) == (200, [value] * 3)

    check()


@pytest.mark.parametrize(
    "value",
    [[1, 1, 0], [9, "TypeError", "x"], {"toJSON": 1, "toString": 2}, "\0\u2028😀" * 5000],
    ids=["handle", "throw", "methods", "long text"],
)
def test_data_is_never_taken_for_the_bridges_own_words(start, value):
    hooks = "routerAdd('POST', '/a', (e) => e.json(200, { ...e.requestInfo().body }));"
    body = value if isinstance(value, dict) else {"value": value}
    assert start(hooks).request("POST", "/a", body) == (200, body)


def test_a_value_that_contains_itself_is_an_error_of_the_script(start):
    hooks = "routerAdd('GET', '/a', (e) => { const a = []; a.push(a); e.json(200, a); });"
    assert start(hooks).request("GET", "/a")[0] == 400


@pytest.mark.parametrize(
    "script",
    [
        "$app.save({})",
        "e.json(200, { method() {} })",
        "e.json(99, 1)",
        "$app.db().newQuery('SELECT {:a}').bind({ a: 10n ** 30n }).execute()",
        "$app.db().newQuery('SELECT 1\\0').execute()",
        "$app.findCollectionByNameOrId('notes').indexes.length = 1e6",
        "new Collection({ fields: [{ name: 'a', type: 'nope' }] })",
        "new DateTime('9999-12-31 00:00:00Z').addDate(5, 0, 0)",
        "$http.send({ url: 'nonsense' })",
    ],
)
def test_a_bad_argument_is_the_scripts_error_and_not_the_servers(start, script):
    hooks = f"routerAdd('GET', '/a', (e) => {{ {script}; }});"
    assert start(hooks).request("GET", "/a")[0] == 400


def test_an_async_function_that_throws_rolls_its_transaction_back(start):
    scripted = start("""
        onRecordCreateRequest((e) => e.app.runInTransaction(async () => {
          e.next();
          throw new ForbiddenError();
        }));
    """)
    assert (scripted.add_note("a"), scripted.notes()) == (403, [])


def test_no_object_outlives_its_request(start):
    scripted = start("onRecordCreateRequest((e) => { const held = { e }; e.next(); });")
    events = []
    scripted.app.on.record_create_request.bind(
        lambda event: (events.append(weakref.ref(event)), event.next())
    )
    scripted.add_note("a")
    gc.collect()
    assert events[0]() is None


def test_a_long_loop_lets_go_of_the_objects_behind_it(start, monkeypatch):
    monkeypatch.setattr(vm, "MIN_SWEEP_SIZE", 50)
    held, release = [], Codec.release
    monkeypatch.setattr(
        Codec, "release", lambda self, gone: (held.append(len(self.hosts)), release(self, gone))
    )
    scripted = start("""
        routerAdd("GET", "/a", (e) => {
          const first = new DateTime("2031-01-01 00:00:00Z");
          for (let n = 0; n < 1000; n++) first.addDate(0, 0, n).time().year();
          e.json(200, first);
        });
    """)
    assert scripted.request("GET", "/a") == (200, "2031-01-01 00:00:00.000Z")
    assert max(held) < 100


def test_threads_count_together_and_keep_their_own_events(start):
    scripted = start("""
        onRecordCreateRequest((e) => {
          const text = e.record.get("text");
          $app.store().setFunc("count", (count) => count + 1);
          e.app.runInTransaction(() => e.next());
          if (e.record.get("text") !== text) throw new Error("mixed up");
        });
    """)
    texts = [str(number) for number in range(60)]
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(scripted.add_note, texts)) == {200}
    assert sorted(scripted.notes()) == sorted(texts)
    assert scripted.app.store["count"] == 60


def test_a_route_that_reads_does_not_wait_for_a_hook_that_holds_the_writer(start):
    scripted = start("""
        onRecordCreateRequest((e) => e.app.runInTransaction(() => {
          e.next();
          $app.store().set("holding", true);
          while ($app.store().get("holding")) sleep(5);
        }));
        for (const method of ["GET", "POST"]) routerAdd(method, "/count", (e) => {
          const row = new DynamicModel({ n: 0 });
          e.app.db().newQuery("SELECT count(*) AS n FROM notes").one(row);
          e.json(200, [row.n, e.app.findRecordsByFilter("notes", "").length]);
        });
    """)
    writer = threading.Thread(target=scripted.add_note, args=["a"])
    writer.start()
    try:
        wait_for(lambda: scripted.app.store.get("holding"))
        for method in ("GET", "POST"):
            assert scripted.request(method, "/count") == (200, [0, 0])
    finally:
        scripted.app.store["holding"] = False
        writer.join()
    assert scripted.request("GET", "/count") == (200, [1, 1])


def test_a_callback_for_the_end_of_a_transaction_outlives_its_handler(start):
    scripted = start("""
        onRecordCreate((e) => {
          const text = e.record.get("text");
          e.app.txInfo().onComplete((error) => $app.store().set(text, `${error}`));
          e.next();
        });
    """)
    app = scripted.app
    with app.transaction():
        app.create("notes", {"text": "kept"})
    with pytest.raises(KeyError), app.transaction():
        app.create("notes", {"text": "undone"})
        raise KeyError("why")
    assert (app.store["kept"], app.store["undone"]) == ("null", "'why'")


def test_a_script_cannot_change_the_collection_that_the_server_uses(start):
    scripted = start("""
        onRecordCreateRequest((e) => { e.collection.createRule = null; e.next(); });
    """)
    assert [scripted.add_note("a"), scripted.add_note("b")] == [200, 200]


def test_a_header_value_cannot_start_another_header(start):
    hooks = """routerAdd("GET", "/a", (e) => {
      e.response.header().set("X-A", "1\\r\\nSet-Cookie: a=b");
      e.json(200, e.response.header().get("x-a"));
    });"""
    assert start(hooks).request("GET", "/a") == (200, "1  Set-Cookie: a=b")


def test_the_console_and_the_logger_write_to_the_log(start, logged):
    start("""
        console.warn("%s of %d", "two", 3, null);
        try { $app.findRecordById("users", "x"); } catch (error) {
          $app.logger().withGroup("job").error("failed", "error", error, "level", 1);
        }
    """)
    assert logged[0].startswith("warning two of 3 null")
    assert "{'job.error': 'sql: no rows in result set', 'job.level': 1}" in logged[1]


def test_a_rehearsal_calls_no_other_service(start, logged):
    scripted = start("routerAdd('GET', '/a', (e) => $http.send({ url: '' }));")
    scripted.app.rehearsal = True
    assert scripted.request("GET", "/a")[0] == 400
    assert "$http.send is off" in logged[-1]

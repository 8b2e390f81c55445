import json
import threading
import time

import pytest
from msgspec import structs

from pcx_worker.errors import ApiError
from pcx_worker.realtime import broker, delivery
from pcx_worker.realtime.client import Client
from pcx_worker.sdk import BoolField, Collection, TextField


def sent(app):
    assert app.realtime.wait_until_sent(60)


def with_options(number):
    return f'open?options={{"query": {{"n": {number}}}}}'


@pytest.fixture
def connect(app):
    app.save(Collection("open", list_rule=""))
    app.save(Collection("closed", list_rule="@request.auth.id != ''"))

    def add(*topics, ip="192.0.2.1", auth=None):
        client = Client(ip)
        client.auth = auth
        client.subscribe(*topics)
        app.realtime.add(client)
        return client

    return add


@pytest.fixture
def ada(app):
    users = app.find_collection("users")
    users.add_fields(BoolField("disabled"))
    app.save(users)
    record = app.new_record("users", {"email": "ada@example.com"})
    record.discard_password()
    app.save(record)
    return record


def test_an_account_that_raw_sql_disabled_gets_no_more_events(app, connect, ada):
    client = connect("closed", auth=ada)
    app.create("closed", {})
    app.sql("UPDATE users SET disabled = 1")
    app.create("closed", {})
    sent(app)
    assert len(client.take()) == 1


def test_at_the_limit_whoever_has_the_most_streams_loses_the_newest(app, connect, ada):
    app.realtime.max_clients = 4
    clients = [connect(), connect(), connect(), connect(auth=ada)]
    assert not app.realtime.make_room("192.0.2.1")
    assert app.realtime.make_room("192.0.2.2")
    assert not app.realtime.make_room(ada.id)
    assert [each.dropped for each in clients] == [False, False, True, False]


def test_a_stream_ends_with_its_token(app, connect, ada):
    client = connect("closed", auth=ada)
    client.caller = structs.replace(client.caller, expires=time.time())
    app.create("closed", {})
    sent(app)
    assert (client.take(), client.dropped) == ([], True)


def test_a_subscriber_that_costs_a_write_too_much_is_dropped_with_all_its_streams(
    app, connect, monkeypatch
):
    seen = []
    app.on.record_enrich.bind(seen.append)
    monkeypatch.setattr(delivery, "thread_time", lambda: len(seen) * broker.SUBSCRIBER_SECONDS / 4)
    greedy = [connect(*(with_options(n) for n in range(100))) for _ in range(3)]
    modest = connect("open", ip="192.0.2.2")
    app.create("open", {})
    sent(app)
    assert len(seen) < 10
    assert all(client.dropped for client in greedy)
    assert len(modest.take()) == 1


def test_streams_that_fall_behind_share_one_bound_on_memory(app, connect, monkeypatch):
    monkeypatch.setattr(broker, "MAX_BACKLOG_BYTES", 450)
    slow, quick = [connect("news") for _ in range(2)], connect("news")
    for _ in range(4):
        app.realtime.publish("news", "x" * 100)
        sent(app)
        assert [len(quick.take()) for _ in range(2)] == [1, 0]
    assert all(client.dropped for client in slow)


def test_once_topics_fill_their_room_only_short_lists_are_taken(app, connect, monkeypatch):
    many = [f"open/{n}" for n in range(100)]
    monkeypatch.setattr(broker, "MAX_TOPIC_BYTES", connect(*many).topic_bytes * 3 // 2)
    late = connect()
    with pytest.raises(ApiError, match="Too many realtime topics"):
        app.realtime.subscribe(late, many)
    app.realtime.subscribe(late, many[:10])
    assert len(late.subscriptions) == 10


def test_a_topic_is_weighed_by_what_its_options_become(app, connect, monkeypatch):
    monkeypatch.setattr(broker, "MAX_TOPIC_BYTES", 20_000)
    options = json.dumps({"query": dict.fromkeys(range(200), 1)})
    app.realtime.subscribe(connect(), [f"open?other={options}"])
    with pytest.raises(ApiError, match="Too many realtime topics"):
        app.realtime.subscribe(connect(), [f"open?options={options}"])


def test_large_events_are_judged_again_and_not_all_kept(app, connect, monkeypatch):
    monkeypatch.setattr(delivery, "MAX_REMEMBERED_BYTES", 0)
    seen = []
    app.on.record_enrich.bind(lambda event: seen.append(event.next()))
    clients = [connect(with_options(number)) for number in (1, 2, 1)]
    app.create("open", {})
    sent(app)
    assert ([len(each.take()) for each in clients], len(seen)) == ([1] * 3, 3)


def test_an_account_is_judged_once_however_many_streams_it_has(app, connect, ada):
    seen = []
    app.on.record_enrich.bind(lambda event: seen.append(event.next()))
    clients = [connect("closed", "closed/*?x=1", auth=ada) for _ in range(5)]
    app.create("closed", {})
    sent(app)
    assert ([len(each.take()) for each in clients], len(seen)) == ([2] * 5, 1)


def test_what_a_hook_shows_one_subscriber_does_not_reach_the_next(app, connect, ada):
    notes = app.find_collection("open")
    notes.add_fields(TextField("title"), TextField("secret", hidden=True))
    app.save(notes)

    def reveal(event):
        if event.info.auth:
            event.record.unhide("secret")
            event.record["title"] = "for Ada"
        event.next()

    app.on.record_enrich.bind(reveal)
    clients = [connect("open", auth=ada), connect("open")]
    app.create("open", {"title": "for all", "secret": "42"})
    sent(app)
    shown = [json.loads(each.take()[0].data)["record"] for each in clients]
    assert [(each["title"], each.get("secret")) for each in shown] == [
        ("for Ada", "42"),
        ("for all", None),
    ]


def test_writers_go_on_while_events_wait_and_each_is_as_of_its_own_commit(app, connect):
    released = threading.Event()
    app.on.record_enrich.bind(lambda event: released.wait(60) and event.next())
    client = connect("open")
    app.create("open", {})
    app.delete(app.create("open", {}))
    assert client.take() == []
    released.set()
    sent(app)
    actions = [json.loads(message.data)["action"] for message in client.take()]
    assert actions == ["create", "create", "delete"]


def test_a_collection_that_changes_while_events_wait_costs_only_its_own(app, connect):
    released = threading.Event()
    app.on.record_enrich.bind(lambda event: released.wait(60) and event.next())
    app.save(Collection("changing", list_rule=""))
    client = connect("open", "changing")
    with app.transaction():
        for name in ("open", "changing", "open"):
            app.create(name, {})
    changing = app.find_collection("changing")
    changing.add_fields(TextField("title"))
    app.save(changing)
    released.set()
    sent(app)
    assert [message.name for message in client.take()].count("open") == 2


@pytest.mark.parametrize(("max_pending", "is_dropped"), [(1, True), (2, False)])
def test_a_commit_with_too_many_events_loses_its_subscribers_only_if_writers_wait(
    app, connect, monkeypatch, max_pending, is_dropped
):
    monkeypatch.setattr(broker, "MAX_PENDING", max_pending)
    monkeypatch.setattr(broker, "COMMIT_SECONDS", -1)
    subscriber, other = connect("open"), connect("closed")
    app.create("open", {})
    sent(app)
    assert (subscriber.dropped, other.dropped) == (is_dropped, False)


def test_a_guest_that_asks_for_one_event_thousands_of_times_loses_its_streams(app, connect):
    greedy = [connect(*(f"open/*?x={n}" for n in range(1000))) for _ in range(5)]
    modest = connect("open/*", ip="192.0.2.2")
    app.create("open", {})
    sent(app)
    assert [each.dropped for each in (*greedy, modest)] == [False, False, True, True, True, False]

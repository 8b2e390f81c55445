import time

import pytest
from msgspec import structs

from pcx_worker.errors import ApiError
from pcx_worker.realtime import broker
from pcx_worker.realtime.client import Client
from pcx_worker.sdk import BoolField, Collection


@pytest.fixture
def connect(app):
    app.save(Collection("open", list_rule=""))
    app.save(Collection("closed", list_rule="@request.auth.id != ''"))

    def add(*topics, ip="192.0.2.1", auth=None):
        client = Client(ip)
        client.auth = auth
        client.subscribe(*topics)
        app.realtime.clients[client.id] = client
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
    assert len(client.take()) == 1


def test_a_stream_ends_with_its_token(app, connect, ada):
    client = connect("closed", auth=ada)
    client.caller = structs.replace(client.caller, expires=time.time())
    app.create("closed", {})
    assert (client.take(), client.dropped) == ([], True)


def test_a_subscriber_that_costs_a_write_too_much_is_dropped_with_all_its_streams(
    app, connect, monkeypatch
):
    seen = []
    app.on.record_enrich.bind(seen.append)
    monkeypatch.setattr(broker, "thread_time", lambda: len(seen) * broker.SUBSCRIBER_SECONDS / 4)
    greedy = [connect(*(f"open?{n}" for n in range(100))) for _ in range(3)]
    modest = connect("open", ip="192.0.2.2")
    app.create("open", {})
    assert len(seen) < 10
    assert all(client.dropped for client in greedy)
    assert len(modest.take()) == 1


def test_streams_that_fall_behind_share_one_bound_on_memory(app, connect, monkeypatch):
    monkeypatch.setattr(broker, "MAX_BACKLOG_BYTES", 450)
    slow, quick = [connect("news") for _ in range(2)], connect("news")
    for _ in range(4):
        app.realtime.publish("news", "x" * 100)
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

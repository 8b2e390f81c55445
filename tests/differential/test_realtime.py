"""Subscribers on both servers hear the same events."""

import json
from contextlib import ExitStack
from urllib.parse import quote

import httpx

from support.posts_app import key
from support.server_pair import differences
from support.streams import Stream

LAST = key("last")


def records(name, record=""):
    return f"/api/collections/{name}/records" + (record and f"/{record}")


def with_options(topic, **query):
    return f"{topic}?options={quote(json.dumps({'query': query}))}"


def heard(server, subscribers, writes):
    """Each subscriber's events, up to the deletion of a tag that every one of them may see."""
    with ExitStack() as closing:
        streams = []
        for account, topic in subscribers:
            headers = {"Authorization": server.tokens[account]} if account else {}
            client = httpx.Client(
                base_url=server.url, headers=headers, timeout=60, trust_env=False, verify=False
            )
            closing.enter_context(client)
            streams.append(closing.enter_context(Stream(client, topic, f"tags/{LAST}")))
        events = [[] for _ in streams]
        for method, path, body in writes:
            server.request(method, path, "root", json=body)
            # PocketBase sends each event from a goroutine of its own: only a barrier orders them.
            server.expect("POST", records("tags"), json={"id": LAST})
            server.expect("DELETE", records("tags", LAST))
            for stream, log in zip(streams, events, strict=True):
                log += until_the_barrier(stream)
        return [sorted(log, key=in_any_order) for log in events]


def until_the_barrier(stream):
    events, barriers = [], 0
    while barriers < 2:
        name, data = stream.next()
        if name == f"tags/{LAST}":
            barriers += 1
        else:
            events.append({"name": name, **data})
    return events


def in_any_order(event):
    return event["action"], event["record"].get("id", ""), event["record"].get("text", "")


def assert_same_events(both, subscribers, writes, counts):
    theirs, ours = (heard(server, subscribers, writes) for server in (both.pocketbase, both.pcx))
    assert list(differences(theirs, ours)) == []
    assert [len(log) for log in ours] == counts


def test_rules_and_options_decide_who_hears_what(both):
    note = key("live")
    subscribers = [
        *((account, "notes/*") for account in (None, "ada", "ben", "root")),
        ("ben", f"c_notes/{note}"),
        ("ben", "notes"),
        ("ben", with_options("notes/*", filter="text = 'second'", expand="owner,post.safe")),
        ("ben", with_options("notes/*", fields="id,text")),
        ("ben", with_options("notes/*", filter="post.secret != 'x'")),
        ("ben", with_options("notes/*", filter="@collection.vault.name ?!= ''")),
        ("ben", "vault/*"),
    ]
    writes = [
        ("POST", records("notes"), {"id": note, "text": "first", "owner": key("ben")}),
        ("PATCH", records("notes", note), {"text": "second"}),
        ("PATCH", records("notes", note), {"owner": "missing"}),
        ("PATCH", records("notes", note), {"text": "third", "owner": key("ada")}),
        ("PATCH", records("vault", key("vault")), {"name": "sealed"}),
        ("DELETE", records("notes", note), None),
    ]
    assert_same_events(both, subscribers, writes, [0, 2, 2, 4, 2, 2, 1, 2, 0, 0, 0])


def test_hidden_fields_and_private_emails(both):
    subscribers = [(account, "users/*") for account in (None, "ada", "ben", "cyd", "root")]
    subscribers += [(account, "posts/*") for account in (None, "root")]
    writes = [
        ("PATCH", records("users", key("cyd")), {"name": "renamed"}),
        ("PATCH", records("posts", key("post", 2)), {"secret": "changed"}),
    ]
    assert_same_events(both, subscribers, writes, [1] * 7)


def test_a_batch_is_heard_only_if_it_commits(both):
    def batch(*kinds):
        bodies = [{"id": key("batch", n), "kind": kind} for n, kind in enumerate(kinds)]
        requests = [{"method": "POST", "url": records("posts"), "body": body} for body in bodies]
        return "POST", "/api/batch", {"requests": requests}

    assert_same_events(both, [(None, "posts/*")], [batch("news", "poem"), batch("", "essay")], [2])


def test_unlinking_is_heard_as_an_update(both):
    subscribers = [(None, "posts/*"), (None, "covers/*")]
    assert_same_events(
        both, subscribers, [("DELETE", records("posts", key("post", 4)), None)], [1, 1]
    )


def test_bad_subscriptions(both):
    for body in [
        {},
        {"clientId": "unknown"},
        {"clientId": "x" * 300},
        {"clientId": 5},
        {"clientId": "x", "subscriptions": ["a"] * 1001},
        {"clientId": "x", "subscriptions": ["a" * 2501]},
    ]:
        both.same("POST", "/api/realtime", json=body)

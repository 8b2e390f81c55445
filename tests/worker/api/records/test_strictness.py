import pytest

from support.worker import Worker, write_app

MIGRATION = """
from pcx_worker.sdk import *

def up(app):
    rules = dict(list_rule="", view_rule="", create_rule="", update_rule="")
    app.save(Collection("plain", [
        TextField("title"), NumberField("n"), DateField("due"), BoolField("done"),
        SelectField("kind", values=["a", "b"]), GeoPointField("place"), JSONField("extra"),
        TextField("pin", hidden=True), AutodateField("created", on_create=True),
    ], **rules))
    app.save(Collection("scripted", [TextField("title", required=True)], **rules))
    app.save(Collection("bound", [TextField("title")], **rules))
    app.save(Collection("ruled", [], create_rule='@request.body.code = "open"'))
    settings = app.settings.copy()
    settings.batch.enabled = True
    app.save(settings)
"""
HOOKS = """
onRecordCreateRequest((e) => {
  e.next()
  if (e.requestInfo().body.shout) {
    e.record.set("title", e.record.get("title").toUpperCase())
    e.app.save(e.record)
  }
}, "scripted")
onRecordCreateRequest((e) => {
  const form = new DynamicModel({heading: ""})
  e.bindBody(form)
  e.record.set("title", form.heading)
  e.next()
}, "bound")
"""
STRICT = {"X-Context-Strict": "1"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    files = {"pb_migrations/1_a.py": MIGRATION, "pb_hooks/a.pb.js": HOOKS}
    with Worker(write_app(tmp_path_factory.mktemp("strict"), files)) as worker:
        yield worker.user("ann@example.com")


def create(client, collection, headers=STRICT, **values):
    return client.post(f"/api/collections/{collection}/records", json=values, headers=headers)


def count(client, collection):
    return client.get(f"/api/collections/{collection}/records").json()["totalItems"]


def test_only_a_strict_read_refuses_an_expand_that_names_no_relation(client):
    records = "/api/collections/plain/records"
    made = client.post(f"{records}?expand=nope", json={}, headers=STRICT)
    assert made.status_code == 200
    for path in (records, f"{records}/{made.json()['id']}"):
        assert client.get(f"{path}?expand=nope").status_code == 200
        refusal = client.get(f"{path}?expand=nope", headers=STRICT)
        cause = refusal.headers["X-Query-Error"]
        assert (refusal.status_code, cause) == (400, '"plain" has no relation "nope"')


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("due", "25.03.2025"),
        ("due", "2025-02-30"),
        ("due", "2025-03-10 14:30:00 CET"),
        ("due", 1741617000),
        ("n", "1,200.50"),
        ("n", "n/a"),
        ("n", True),
        ("n", 2**53 + 1),
        ("n+", "some"),
        ("done", "yes"),
        ("kind", ["a", "b"]),
        ("kind", '["a", "b"]'),
        ("title", {"text": "x"}),
        ("place", {"lng": 2, "lat": 48}),
        ("titel", "x"),
        ("pin", "1234"),
        ("created", "2020-01-01"),
        ("expected_revision", 1),
    ],
)
def test_what_pocketbase_would_lose_is_refused_by_name(client, key, value):
    before = count(client, "plain")
    response = create(client, "plain", **{key: value})
    assert (response.status_code, list(response.json()["data"])) == (400, [key])
    assert count(client, "plain") == before
    assert create(client, "plain", {}, **{key: value}).status_code == 200


@pytest.mark.parametrize(
    ("key", "value", "stored"),
    [
        ("due", "2025-03-10T14:30", "2025-03-10 14:30:00.000Z"),
        ("due", "2025-03-10T14:30+02:00", "2025-03-10 12:30:00.000Z"),
        ("due", None, ""),
        ("n", "1200.50", 1200.5),
        ("n", "-0", 0),
        ("done", "0", False),
        ("title", 12, "12"),
        ("extra", {"any": [1]}, {"any": [1]}),
    ],
)
def test_what_has_one_meaning_is_understood(client, key, value, stored):
    assert create(client, "plain", **{key: value}).json()[key] == stored


def test_a_record_can_be_sent_back_whole(client):
    record = create(client, "plain", title="x").json()
    path = f"/api/collections/plain/records/{record['id']}"
    assert client.patch(path, json=record | {"n": 2}, headers=STRICT).json()["n"] == 2


def test_keys_that_hooks_rules_and_accounts_take_are_kept(client):
    made = create(client, "scripted", title="hi", shout=True).json()
    assert client.get(f"/api/collections/scripted/records/{made['id']}").json()["title"] == "HI"
    assert create(client, "bound", heading="top").json()["title"] == "top"
    assert create(client, "ruled", code="open").status_code == 200
    account = {"email": "bo@example.com", "password": "a" * 10, "passwordConfirm": "a" * 10}
    assert create(client, "users", **account).status_code == 200


@pytest.mark.parametrize("values", [{"title": "hi", "titel": "x"}, {"titel": "x"}])
def test_a_key_that_no_hook_reads_rolls_the_write_back(client, values):
    before = count(client, "scripted")
    assert "Did you mean title?" in create(client, "scripted", **values).json()["message"]
    assert count(client, "scripted") == before


def test_a_strict_batch_checks_its_requests_and_their_keys(client):
    def send(**item):
        request = {"method": "POST", "url": "/api/collections/plain/records", **item}
        return client.post("/api/batch", json={"requests": [request]}, headers=STRICT).json()

    assert "n" in send(body={"n": "n/a"})["data"]["requests"]["0"]["response"]["data"]
    assert "unknown key data" in send(data={"n": 1})["message"]

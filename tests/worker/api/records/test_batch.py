import json

from support.records_app import HOOKED, NOTES, add_note


def creating(client, **values):
    return {"method": "POST", "url": NOTES, "body": {"owner": client.record["id"], **values}}


def batch(client, *requests):
    return client.post("/api/batch", json={"requests": requests})


def test_later_requests_see_earlier_ones(owner):
    note_id = owner.record["id"]
    upsert = {"method": "PUT", "url": NOTES, "body": {"id": note_id, "n+": 2}}
    answer = batch(
        owner,
        creating(owner, id=note_id, n=1),
        upsert,
        {"method": "DELETE", "url": f"{NOTES}/{note_id}"},
    ).json()
    assert [each["status"] for each in answer] == [200, 200, 204]
    assert answer[1]["body"]["n"] == 3


def test_one_failure_undoes_all_and_is_reported_by_position(owner, stranger):
    foreign = {"method": "DELETE", "url": f"{NOTES}/{add_note(stranger)['id']}"}
    response = batch(owner, creating(owner), foreign)
    assert response.status_code == 400
    assert response.json()["data"]["requests"]["1"]["response"]["status"] == 404
    assert owner.get(NOTES).json()["items"] == []


def test_a_request_cannot_bring_its_own_token(owner, stranger):
    request = creating(stranger) | {"headers": {"Authorization": stranger.token}}
    assert batch(owner, request).status_code == 400


def test_files_go_with_their_request_and_vanish_with_a_failed_batch(records_app, owner):
    def send(name, *requests):
        data = {"@jsonPayload": json.dumps({"requests": requests})}
        return owner.post("/api/batch", data=data, files={"requests.0.doc": (f"{name}.txt", "x")})

    assert send("kept", creating(owner)).json()[0]["body"]["doc"].startswith("kept_")
    assert send("undone", creating(owner), creating(owner, owner="")).status_code == 400
    assert not list(records_app.data_dir.glob("storage/*/*/undone*"))


def test_the_largest_batch_passes_through_request_hooks(owner):
    request = {"method": "POST", "url": HOOKED, "body": {"title": "many"}}
    assert len(batch(owner, *[request] * 1000).json()) == 1000
    assert batch(owner, *[request] * 1001).status_code == 400


def test_only_record_writes_can_be_batched(owner):
    for method, url in (("GET", NOTES), ("POST", "/api/batch"), ("POST", "/api/shout")):
        assert batch(owner, {"method": method, "url": url}).status_code == 400

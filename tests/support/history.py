"""Writes that return their change's id, and calls of the history routes."""

from dataclasses import replace

CHANGES = "/api/context/changes"


def assistant_of(account, *scopes):
    """A client with a new grant's token, and the grant's id as `id`."""
    made = account.call("POST", "/api/context/grants", json={"label": "Helper", "scopes": scopes})
    return replace(account, id=made["id"], token=made["token"])


def write(client, method, path, **values):
    """Returns the change's id and the record. `path` is `collection` or `collection/id`."""
    collection, _, record_id = path.partition("/")
    url = f"/api/collections/{collection}/records/{record_id}".rstrip("/")
    response = client.request(method, url, json=values or None)
    assert response.is_success, response.text
    return response.headers.get("x-context-change"), response.content and response.json()


def changes(client, **query):
    return client.call("GET", CHANGES, params={"limit": 1000, **query})["items"]


def undo(client, *ids, **options):
    body = {"changes": ids} if ids else {}
    return client.call("POST", "/api/context/undo", json=body | options)


def conflicts(client, *ids):
    response = client.request("POST", "/api/context/undo", json={"changes": ids})
    assert response.status_code == 409, response.text
    return response.json()["conflicts"]

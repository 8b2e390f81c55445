"""Hooks bound through `$app`, Apple's secret, and the routes for jobs and backups."""

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.worker import wait_for

SHELVES = "/api/collections/shelves/records"


def test_hooks_bound_through_the_app_keep_their_variables_order_and_ids(shop):
    for count, name in enumerate(("shelf0000000091", "shelf0000000092"), 1):
        shelf = shop.same("POST", SHELVES, json={"id": name, "label": "bound"}, status=200)
        assert (shelf["label"], "id" in shelf) == (f"bound {count}!ER", False)
        shop.same("DELETE", f"{SHELVES}/{name}", status=204)
    shop.same("POST", SHELVES, json={"label": "bound refused"}, status=400)


def test_routes_and_middleware_can_be_added_when_serving_begins(shop):
    assert shop.same("GET", "/served/closure/a", status=200) == ["a", "!", "!"]
    shop.same("POST", "/served/guarded", status=401)
    shop.same("POST", "/served/guarded", "ann", status=204)
    shop.same("GET", "/served/files/style.css", status=200)
    assert shop.same("GET", "/api/health", headers={"X-Served": "1"}) == b"served"


def test_apples_client_secret_has_the_same_claims(shop):
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    pem = key.private_bytes(*form, serialization.NoEncryption()).decode()
    body = {"clientId": "c", "teamId": "t" * 10, "keyId": "k" * 10, "privateKey": pem}

    def read(token):
        claims = jwt.decode(
            token, key.public_key(), ["ES256"], audience="https://appleid.apple.com"
        )
        return jwt.get_unverified_header(token), claims.pop("exp") - claims.pop("iat"), claims

    theirs, ours = shop.send("POST", "/apple", json=body | {"duration": 600})
    assert read(ours.text) == read(theirs.text)


@pytest.mark.parametrize("account", [None, "ann"])
def test_jobs_and_backups_are_for_superusers(shop, account):
    for route in ("GET /api/crons", "POST /api/crons/a", "GET /api/backups", "POST /api/backups"):
        shop.same(*route.split(), account, status=403 if account else 401)


def test_a_job_is_listed_and_run(shop):
    theirs, ours = (each.json() for each in shop.send("GET", "/api/crons", "root"))
    assert ours == [job for job in theirs if not job["id"].startswith("__pb")] != []
    shop.same("POST", "/api/crons/none", "root", status=404)
    shop.same("POST", "/api/crons/yearly note", "root", status=204)
    wait_for(lambda: all(each.json() for each in shop.send("GET", "/ran")), "the job to run")


def test_a_backup_is_made_and_listed(shop):
    shop.same("GET", "/api/backups", "root", status=200)
    shop.same("POST", "/api/backups", "root", json={"name": "one.zip"}, status=204)
    shop.same("GET", "/api/backups", "root", status=200, ignore=["size"])
    for name in ("one.zip", "../One", "a" * 150 + ".zip", 1):
        shop.same("POST", "/api/backups", "root", json={"name": name}, status=400)
    shop.same("POST", "/api/backups", "root", status=204)
    assert [len(each.json()) for each in shop.send("GET", "/api/backups", "root")] == [2, 2]
    assert len(list(shop.pcx.folder.glob("pb_backups/*-api/manifest.json"))) == 2

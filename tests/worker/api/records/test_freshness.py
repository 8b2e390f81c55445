"""What a request was admitted on must still hold when it writes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pcx_worker.sdk import Collection, File, FileField, ValidationError
from support.auth_app import new_email, succeeded
from support.race_app import PLAIN, TICKETS, meanwhile

SEATS = "/api/collections/seats/records"


@pytest.fixture
def ticket(race_app):
    return succeeded(race_app.guest.post(TICKETS, json={}))["id"]


def test_of_concurrent_claims_with_uploads_only_one_passes_the_rule(race_app):
    url = f"{PLAIN}/{succeeded(race_app.guest.post(PLAIN, json={}))['id']}"

    def claim(holder):
        return race_app.guest.patch(
            url, data={"holder": holder}, files={"docs": ("claim.txt", "x")}
        )

    with ThreadPoolExecutor(8) as pool:
        statuses = sorted(each.status_code for each in pool.map(claim, "abcdefgh"))
    assert statuses == [200] + [404] * 7
    assert len(list(race_app.data_dir.glob("storage/*/*/claim*.txt"))) == 1


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
@pytest.mark.parametrize("wrapped", ["", "yes"], ids=["bare", "in a hook's transaction"])
def test_a_rule_that_no_longer_holds_refuses_the_write(race_app, ticket, method, wrapped):
    headers = meanwhile("UPDATE tickets SET holder = 'first' WHERE id = ?", ticket)
    headers["x-transaction"] = wrapped
    late = race_app.guest.request(
        method, f"{TICKETS}/{ticket}", json={"holder": "b"}, headers=headers
    )
    assert late.status_code == 404
    assert race_app.outside_sql("SELECT holder FROM tickets WHERE id = ?", ticket) == "first"


def test_a_create_rule_counts_the_writes_of_others_but_not_of_its_own_hooks(race_app):
    free, taken = (
        succeeded(race_app.collection("invites").post("records", race_app.root.token)) for _ in "ab"
    )
    succeeded(race_app.guest.post(SEATS, json={"invite": free["id"]}))
    headers = meanwhile("UPDATE invites SET state = 'used' WHERE id = ?", taken["id"])
    assert (
        race_app.guest.post(SEATS, json={"invite": taken["id"]}, headers=headers).status_code == 400
    )


@pytest.mark.parametrize(("column", "status", "n"), [("n", 409, 10), ("title", 200, 1)])
def test_a_modifier_never_undoes_another_write(race_app, ticket, column, status, n):
    headers = meanwhile(f"UPDATE tickets SET {column} = 10 WHERE id = ?", ticket)
    response = race_app.guest.patch(f"{TICKETS}/{ticket}", json={"n+": 1}, headers=headers)
    assert response.status_code == status
    assert race_app.outside_sql("SELECT n FROM tickets WHERE id = ?", ticket) == n


@pytest.mark.parametrize(
    ("name", "change"), [("", "verified = 0"), ("managed", "verified = 0, name = ''")]
)
def test_an_account_cannot_put_back_what_only_a_manager_may_set(race_app, name, change):
    users = race_app.collection("users")
    ada = users.add(new_email(), verified=True, name=name)
    headers = meanwhile(f"UPDATE users SET {change} WHERE id = ?", ada.id)
    late = users.call(
        "PATCH", f"records/{ada.id}", ada.token, json={"verified": True}, headers=headers
    )
    assert late.status_code == 409
    assert not users.stored(ada.id)["verified"]


def test_a_write_cannot_keep_a_file_that_another_has_just_removed(app, without_history):
    app.save(Collection("notes", [FileField("docs", max_select=2)]))
    record = app.find_record("notes", app.create("notes", {"docs": File(b"old", "a.txt")}).id)

    @app.on.record_update_execute("notes")
    def lose_the_race(event):
        other = app.find_record("notes", record.id)
        other["docs"] = []
        app.save(other, hooks=False)
        event.next()

    record["docs+"] = File(b"new", "b.txt")
    with pytest.raises(ValidationError, match="docs"):
        app.save(record)
    assert not list((app.data_dir / "storage").rglob("*.txt"))

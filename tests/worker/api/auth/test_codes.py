from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest

from pcx_worker.api.auth.codes import MAX_TRIES
from pcx_worker.auth.otp import MAX_LIVE_CODES
from support.auth_app import new_email, succeeded
from support.locking import PATH, locked
from support.worker import wait_for


def ask(members, email):
    return succeeded(members.post("request-otp", email=email))["otpId"]


def test_a_mailed_code_logs_in_once(members, mail):
    ada = members.add(verified=True)
    body = {"otpId": ask(members, ada.email), "password": mail.take_code(ada.email)}
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: members.post("auth-with-otp", **body), range(3)))
    assert sorted(each.status_code for each in answers) == [200, 400, 400]
    assert members.accepts(ada.token)
    succeeded(members.log_in(ada.email))


def test_a_code_takes_an_unverified_account_from_whoever_registered_it(members, mail):
    squatted = members.add()
    body = {"otpId": ask(members, squatted.email), "password": mail.take_code(squatted.email)}
    login = succeeded(members.post("auth-with-otp", **body))
    assert login["record"]["verified"]
    assert members.accepts(login["token"])
    assert not members.accepts(squatted.token)
    assert members.log_in(squatted.email).status_code == 400


def test_a_code_that_a_hook_sent_elsewhere_does_not_verify_the_address(hooked, mail):
    body = {"otpId": ask(hooked, hooked.add().email)}
    login = hooked.post("auth-with-otp", password=mail.take_code("gateway@example.com"), **body)
    assert not succeeded(login)["record"]["verified"]


@pytest.mark.parametrize("known", [True, False])
def test_a_code_allows_few_guesses_from_any_address(auth_app, users, known):
    otp_id = ask(users, users.add().email if known else new_email())
    statuses = [
        auth_app.collection("users").post("auth-with-otp", otpId=otp_id, password="0").status_code
        for _ in range(MAX_TRIES + 1)
    ]
    assert statuses == [400] * MAX_TRIES + [429]


@pytest.mark.parametrize("known", [True, False])
def test_an_address_has_a_bounded_number_of_codes(users, known):
    email = users.add().email if known else new_email()
    assert len({ask(users, email) for _ in range(MAX_LIVE_CODES + 2)}) == MAX_LIVE_CODES


def test_a_code_is_stored_hashed_and_expires(auth_app, users, wrapped, mail):
    ada = users.add()
    body = {"otpId": ask(users, ada.email), "password": mail.take_code(ada.email)}
    assert wrapped.post("auth-with-otp", **body).status_code == 400
    aging = "UPDATE _otps SET created = '2020-01-01 00:00:00.000Z' WHERE id = ? RETURNING password"
    assert auth_app.outside_sql(aging, body["otpId"]).startswith("$2a$")
    assert users.post("auth-with-otp", **body).status_code == 400
    assert body["password"] not in auth_app.log()


def test_a_code_under_way_does_not_outlive_a_revocation(auth_app, raced):
    ada = raced.add()
    ask(raced, ada.email)
    assert not auth_app.outside_sql("SELECT 1 FROM _otps WHERE recordRef = ?", ada.id)


def test_one_client_has_few_guesses_at_an_account_however_many_codes_it_asks_for(users):
    email = users.add().email
    statuses = [
        users.post("auth-with-otp", otpId=ask(users, email), password="0").status_code
        for _ in range(MAX_TRIES + 1)
    ]
    assert statuses == [400] * MAX_TRIES + [429]


def proof(members, account, mail):
    return {"otpId": ask(members, account.email), "password": mail.take_code(account.email)}


def statuses_of_three_at_once(members, body):
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda _: members.post("auth-with-otp", **body), range(3))
    return sorted(each.status_code for each in answers)


def test_under_the_lock_a_code_is_mailed_and_logs_in_once(auth_app, users, mail):
    ada, log = users.add(verified=True), auth_app.data_dir / "data.db-wal"
    earlier = proof(users, ada, mail)
    with locked(auth_app.root):
        stored = log.read_bytes()
        during, unused = proof(users, ada, mail), proof(users, ada, mail)
        assert users.post("auth-with-otp", **during | {"password": "0"}).status_code == 400
        for body in (earlier, during):
            assert statuses_of_three_at_once(users, body) == [200, 400, 400]
        assert log.read_bytes() == stored
    for body in (earlier, during):
        assert users.post("auth-with-otp", **body).status_code == 400
    assert statuses_of_three_at_once(users, unused) == [200, 400, 400]


@pytest.mark.parametrize("known", [True, False])
def test_the_lock_gives_an_address_no_more_codes(auth_app, users, known):
    email = users.add().email if known else new_email()
    before = {ask(users, email) for _ in range(MAX_LIVE_CODES - 1)}
    with locked(auth_app.root):
        assert len(before | {ask(users, email) for _ in range(3)}) == MAX_LIVE_CODES


def test_a_code_issued_under_the_lock_ends_with_the_accounts_tokens(auth_app, users, mail):
    ada = users.add(verified=True)
    with locked(auth_app.root):
        body = proof(users, ada, mail)
    change = {"email": new_email()}
    succeeded(users.call("PATCH", f"records/{ada.id}", auth_app.root.token, json=change))
    assert users.post("auth-with-otp", **body).status_code == 400


def waiting(auth_app, pool, members, route, **body):
    """The future answer of a request that has met the lock."""
    before = auth_app.log().count("code attempt")
    answer = pool.submit(members.post, route, **body)
    wait_for(lambda: auth_app.log().count("code attempt") > before, "the first attempt")
    assert not answer.done()
    return answer


@pytest.mark.parametrize("account", [{"verified": False}, {"verified": True, "name": "counted"}])
def test_a_login_that_has_to_write_waits_for_the_lock_and_keeps_its_code(
    auth_app, users, mail, account
):
    ada = users.add(**account)
    with ThreadPoolExecutor(1) as pool:
        with locked(auth_app.root):
            login = waiting(auth_app, pool, users, "auth-with-otp", **proof(users, ada, mail))
        assert succeeded(login.result())["record"]["verified"]


def test_a_code_is_spent_once_its_token_is_sent_whatever_meets_the_lock_then(auth_app, users, mail):
    ada = users.add(verified=True, name="counted afterwards")
    with locked(auth_app.root):
        body, before = proof(users, ada, mail), auth_app.log().count("code attempt")
        succeeded(users.post("auth-with-otp", **body))
        wait_for(lambda: auth_app.log().count("code attempt") > before, "the hook to end")
        assert statuses_of_three_at_once(users, body) == [400, 400, 400]


@pytest.mark.parametrize("known", [True, False])
def test_with_hooks_on_codes_every_address_waits_for_the_lock(auth_app, hooked, known):
    email = hooked.add().email if known else new_email()
    with ThreadPoolExecutor(1) as pool:
        with locked(auth_app.root):
            asked = waiting(auth_app, pool, hooked, "request-otp", email=email)
        assert succeeded(asked.result())["otpId"]


def test_a_right_code_gives_no_more_guesses_at_a_second_factor(users, mail):
    body = proof(users, users.add(verified=True, name="has a PIN"), mail)
    statuses = [users.post(f"auth-with-otp?pin={n}", **body).status_code for n in range(6)]
    assert statuses == [403] * MAX_TRIES + [429]


def test_a_code_issued_under_the_lock_leaves_no_address_behind(auth_app, users, mail):
    ada = users.add()
    with locked(auth_app.root):
        otp_id = proof(users, ada, mail)["otpId"]
    stored = b"".join(map(Path.read_bytes, (auth_app.data_dir / ".pcx").glob("grants.db*")))
    assert otp_id.encode() in stored
    assert ada.email.encode() not in stored


def test_a_login_that_the_lock_is_draining_has_used_its_code(auth_app, users, mail):
    body = proof(users, users.add(verified=True), mail)

    def log_in_while_draining():
        wait_for(lambda: auth_app.root.get(PATH).json()["state"] == "draining", "the lock")
        status = users.post("auth-with-otp", **body).status_code
        succeeded(auth_app.guest.get("/api/overtaken"))
        return status

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(users.post, "auth-with-otp?ending=late", **body)
        wait_for(lambda: "commit put off" in auth_app.log(), "the first login")
        second = pool.submit(log_in_while_draining)
        with locked(auth_app.root):
            assert (first.result().status_code, second.result()) == (200, 400)


@pytest.mark.parametrize("under_lock", [True, False])
def test_a_login_that_is_rolled_back_keeps_its_code(auth_app, users, mail, under_lock):
    ada = users.add(verified=True)
    with locked(auth_app.root) if under_lock else nullcontext():
        body = proof(users, ada, mail)
    assert users.post("auth-with-otp?ending=rollback", **body).status_code == 403
    assert [users.post("auth-with-otp", **body).status_code for _ in range(2)] == [200, 400]


def test_a_used_code_stays_used_when_a_restore_brings_its_row_back(auth_app, users, mail):
    body = proof(users, users.add(verified=True), mail)
    row = auth_app.outside_sql("SELECT * FROM _otps WHERE id = ?", body["otpId"])
    succeeded(users.post("auth-with-otp", **body))
    auth_app.outside_sql(f"INSERT INTO _otps VALUES ({', '.join('?' * len(row))})", *row)
    assert users.post("auth-with-otp", **body).status_code == 400


def test_a_code_issued_under_the_lock_proves_no_other_address(auth_app, users, mail):
    ada = users.add()
    with locked(auth_app.root):
        body = proof(users, ada, mail)
    # A restore brings an earlier address back, and keeps the latest token key.
    auth_app.outside_sql("UPDATE users SET email = ? WHERE id = ?", new_email(), ada.id)
    assert users.post("auth-with-otp", **body).status_code == 400
    assert not users.stored(ada.id)["verified"]


def test_a_code_of_a_deleted_collection_is_as_any_wrong_one(auth_app, users, mail):
    gone = auth_app.new_collection(otp={"enabled": True})
    ada = gone.add()
    with locked(auth_app.root):
        body = proof(gone, ada, mail)
    succeeded(auth_app.root.delete(f"/api/collections/{gone.name}"))
    assert users.post("auth-with-otp", **body).status_code == 400

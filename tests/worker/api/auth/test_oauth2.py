import json
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

from pcx_worker.access.oauth2.identity import MAX_ANSWER_BYTES
from support.auth_app import (
    DOMAIN,
    GOOGLE_SECRET,
    PROXY_HEADER,
    AuthApp,
    google_environment,
    mistakes,
    new_email,
    succeeded,
)
from support.locking import locked
from support.oidc import PICTURE
from support.worker import PASSWORD, wait_for

NEW_PASSWORD = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}


@pytest.fixture
def body_for(provider):
    """The body of a login by a person of the workspace, unless `claims` say otherwise."""

    def make(members, email, subject=None, **claims):
        provider.add_user(subject or email, **{"email": email, "hd": DOMAIN, **claims})
        return provider.login_body(members.invitation(), subject or email)

    return make


@pytest.fixture
def log_in(body_for):
    def run(members, email, *, token=None, create=None, **claims):
        body = body_for(members, email, **claims)
        return members.post("auth-with-oauth2", token, createData=create, **body)

    return run


def stored_provider(auth_app, provider, **changes):
    providers = [provider.options("oidc", **changes)]
    return auth_app.new_collection(oauth2={"enabled": True, "providers": providers})


def test_the_invitation_has_the_apps_own_client_and_a_fresh_challenge(users):
    first, second = users.invitation(), users.invitation()
    query = parse_qs(urlsplit(first["authURL"]).query)
    assert query["client_id"] == ["own-client"]
    assert query["hd"] == [DOMAIN]
    assert query["code_challenge_method"] == ["S256"]
    assert first["state"] != second["state"]
    assert first["codeVerifier"] != second["codeVerifier"]


def test_the_first_login_creates_a_verified_account_and_the_next_finds_it(members, log_in):
    email = new_email()
    first = succeeded(log_in(members, email))
    assert (first["record"]["email"], first["record"]["verified"]) == (email, True)
    assert first["meta"]["isNew"]
    again = succeeded(log_in(members, new_email(), subject=email))
    assert (again["record"]["id"], again["meta"]["isNew"]) == (first["record"]["id"], False)
    assert members.accepts(first["token"])
    assert members.log_in(email).status_code == 400


def test_the_profile_fills_the_mapped_fields(users, provider, log_in):
    login = log_in(users, new_email(), name="Ada L.", picture=f"{provider.url}/picture")
    record = succeeded(login)["record"]
    assert record["name"] == "Ada L."
    assert (
        users.call("GET", f"/api/files/users/{record['id']}/{record['avatar']}").content == PICTURE
    )


def test_a_picture_on_another_server_is_not_fetched(auth_app, users, log_in):
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.setblocking(False)
        url = f"http://127.0.0.1:{other.getsockname()[1]}/picture"
        record = succeeded(log_in(users, new_email(), picture=url, name="x" * 300))["record"]
        with pytest.raises(BlockingIOError):
            other.accept()
    assert (record["avatar"], record["name"]) == ("", "")


def test_a_code_needs_its_verifier_and_works_once(users, body_for):
    body = body_for(users, new_email())
    for verifier in ("", users.invitation()["codeVerifier"]):
        refused = users.post("auth-with-oauth2", **body | {"codeVerifier": verifier})
        assert refused.json()["message"] == "Failed to fetch OAuth2 token."
    succeeded(users.post("auth-with-oauth2", **body))
    assert users.post("auth-with-oauth2", **body).status_code == 400


@pytest.mark.parametrize(
    ("domain", "claims"),
    [
        (DOMAIN, {"email_verified": False}),
        (DOMAIN, {"email_verified": "false"}),
        (DOMAIN, {"hd": None}),
        (DOMAIN, {"hd": "example.org"}),
        (DOMAIN, {"hd": [DOMAIN]}),
        ("example.org", {}),
        (f"sub.{DOMAIN}", {}),
        (f"{DOMAIN}.example.org", {}),
        (f"not{DOMAIN}", {}),
    ],
)
def test_only_verified_members_of_the_workspace_get_in(auth_app, users, log_in, domain, claims):
    existing, stranger = users.add(new_email(domain)), new_email(domain)
    for email in (existing.email, stranger):
        assert log_in(users, email, **claims).status_code == 403
    search = {"filter": f"email = '{stranger}'"}
    assert not succeeded(users.call("GET", "records", auth_app.root.token, params=search))["items"]
    assert users.accepts(existing.token)


def test_someone_who_left_the_workspace_is_refused(users, log_in):
    email = new_email()
    succeeded(log_in(users, email))
    assert log_in(users, email, hd=None).status_code == 403


def test_a_sign_up_cannot_claim_another_address(users, wrapped, log_in):
    own, claimed = new_email(), new_email()
    record = succeeded(log_in(users, own, create={"email": claimed, "name": "Ada"}))["record"]
    assert (record["email"], record["name"]) == (own, "Ada")
    forged = log_in(wrapped, own, create={"email": claimed, "verified": True})
    assert "verified" in mistakes(forged)
    assert not succeeded(log_in(wrapped, own, create={"email": claimed}))["record"]["verified"]


def test_a_sign_up_hashes_every_password_field_before_its_transaction(auth_app, provider, log_in):
    members = auth_app.new_collection(
        fields=[{"name": "pin", "type": "password", "cost": 4}],
        oauth2={"enabled": True, "providers": [provider.options("oidc")]},
    )
    account = succeeded(log_in(members, new_email(), create={"pin": "1234"}))["record"]
    assert auth_app.outside_sql(f"SELECT pin FROM {members.name} WHERE id = ?", account["id"])


def test_a_sign_up_may_choose_a_password(members, log_in):
    email = new_email()
    succeeded(log_in(members, email, create=NEW_PASSWORD))
    succeeded(members.log_in(email, NEW_PASSWORD["password"]))


@pytest.mark.parametrize(
    ("rule", "status"),
    [(None, 200), ("@request.context = 'oauth2'", 200), ("@request.body.name = 'nobody'", 400)],
)
def test_a_workspace_sign_up_obeys_the_create_rule_if_there_is_one(users, log_in, rule, status):
    users.configure(createRule=rule)
    try:
        assert log_in(users, new_email()).status_code == status
        assert not users.post("records", email=new_email(), **NEW_PASSWORD).is_success
    finally:
        users.configure(createRule="")


def test_the_owner_takes_over_an_account_that_another_registered(members, log_in, mail):
    squatted, squatter = members.add(), new_email()
    succeeded(members.post("request-email-change", squatted.token, newEmail=squatter))
    pending = mail.take_token(squatter)

    owner = succeeded(log_in(members, squatted.email))

    assert (owner["record"]["id"], owner["record"]["verified"]) == (squatted.id, True)
    assert members.accepts(owner["token"])
    assert not members.accepts(squatted.token)
    assert members.log_in(squatted.email).status_code == 400
    assert "token" in mistakes(
        members.post("confirm-email-change", token=pending, password=PASSWORD)
    )


@pytest.mark.parametrize("proof", ["provider", "password reset"])
def test_the_owners_arrival_ends_a_squatters_link(wrapped, log_in, mail, proof):
    squatted, squatter = wrapped.add(), new_email()
    linked = succeeded(log_in(wrapped, squatter, token=squatted.token))
    assert (linked["record"]["id"], linked["record"]["verified"]) == (squatted.id, False)
    if proof == "provider":
        succeeded(log_in(wrapped, squatted.email))
    else:
        succeeded(wrapped.post("request-password-reset", email=squatted.email))
        token = mail.take_token(squatted.email)
        succeeded(wrapped.post("confirm-password-reset", token=token, **NEW_PASSWORD))
    assert not wrapped.accepts(linked["token"])
    assert succeeded(log_in(wrapped, squatter))["record"]["id"] != squatted.id


def test_a_token_cannot_add_a_google_login_to_its_account(users, log_in):
    ada = users.add(verified=True)
    assert succeeded(log_in(users, new_email(), token=ada.token))["record"]["id"] != ada.id


def test_a_link_under_way_does_not_outlive_a_revocation(raced, log_in):
    squatted, squatter = raced.add(), new_email()
    assert log_in(raced, squatter, token=squatted.token).status_code == 400


def test_a_login_under_way_does_not_restore_a_link_that_verification_ended(
    auth_app, hooked, log_in
):
    squatted, squatter = hooked.add(), new_email()
    succeeded(log_in(hooked, squatter, token=squatted.token))
    succeeded(hooked.patch(squatted.id, auth_app.root.token, name="verified meanwhile"))
    assert log_in(hooked, squatter).status_code == 400
    assert not auth_app.outside_sql("SELECT 1 FROM _externalAuths WHERE recordRef = ?", squatted.id)


def test_a_hook_that_marks_the_record_verified_does_not_keep_a_squatter_in(hooked, log_in):
    squatted = hooked.add(name="trusted by a hook")
    assert succeeded(log_in(hooked, squatted.email))["record"]["verified"]
    assert not hooked.accepts(squatted.token)
    assert hooked.log_in(squatted.email).status_code == 400


def test_a_verified_account_keeps_its_password_and_tokens(members, log_in):
    ada = members.add(new_email().title(), verified=True)
    assert succeeded(log_in(members, ada.email.lower()))["record"]["id"] == ada.id
    assert members.accepts(ada.token)
    succeeded(members.log_in(ada.email))


def test_an_address_that_the_provider_has_not_verified_opens_no_account(wrapped, log_in):
    ada = wrapped.add(verified=True)
    assert mistakes(log_in(wrapped, ada.email, email_verified=False)) == {
        "email": "validation_required"
    }


def test_the_id_token_serves_when_there_is_no_user_info(auth_app, provider, log_in):
    members, email = stored_provider(auth_app, provider, userInfoURL=""), new_email()
    assert succeeded(log_in(members, email))["record"]["email"] == email
    elsewhere = stored_provider(auth_app, provider, userInfoURL="", extra={"issuers": ["another"]})
    assert log_in(elsewhere, email).json()["message"] == "Failed to fetch OAuth2 user."


def test_a_wrong_client_secret_is_logged_without_the_secret(auth_app, provider, log_in):
    client_id, secret = provider.strict_client
    right = stored_provider(auth_app, provider, clientId=client_id, clientSecret=secret)
    succeeded(log_in(right, new_email()))
    wrong = stored_provider(auth_app, provider, clientId=client_id, clientSecret="wrong-2291")
    assert log_in(wrong, new_email()).status_code == 400
    assert "invalid_client" in auth_app.log()
    assert (
        "wrong-2291" not in auth_app.log() + auth_app.root.get("/api/collections?perPage=500").text
    )


def test_a_provider_that_sends_too_much_is_refused(wrapped, log_in):
    refused = log_in(wrapped, new_email(), name="x" * MAX_ANSWER_BYTES)
    assert refused.status_code == 400
    assert refused.json()["message"].startswith("Failed to fetch OAuth2")


def test_a_provider_that_hangs_holds_up_no_password_login(auth_app, users, provider):
    ada = users.add()
    with ThreadPoolExecutor(6) as pool, socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/token"
        members = stored_provider(auth_app, provider, tokenURL=url)
        body = {"provider": "oidc", "code": "any"}
        logins = [pool.submit(members.post, "auth-with-oauth2", **body) for _ in range(6)]
        calls = [silent.accept()[0] for _ in logins]
        succeeded(users.log_in(ada.email))
        for call in calls:
            call.close()
    assert {login.result().status_code for login in logins} == {400}


def test_under_the_lock_only_a_sign_up_waits(auth_app, users, body_for, log_in):
    def attempts():
        return auth_app.log().count("oauth2 attempt")

    alerted = auth_app.new_collection(authAlert={"enabled": True})
    known = succeeded(log_in(users, new_email()))["record"]
    ada, body, before = alerted.add(), body_for(users, new_email()), attempts()
    with ThreadPoolExecutor(1) as pool:
        with locked(auth_app.root):
            login = pool.submit(users.post, "auth-with-oauth2", **body)
            wait_for(lambda: attempts() > before, "the login to meet the lock")
            succeeded(alerted.log_in(ada.email))
            assert alerted.accepts(ada.token)
            assert succeeded(log_in(users, known["email"]))["record"]["id"] == known["id"]
            assert not login.done()
        assert succeeded(login.result())["meta"]["isNew"]
    assert users.post("auth-with-oauth2", **body).status_code == 400


def test_under_the_lock_a_first_login_to_a_verified_account_puts_off_its_link(
    auth_app, users, log_in
):
    ada, links = users.add(verified=True), "SELECT 1 FROM _externalAuths WHERE recordRef = ?"
    with locked(auth_app.root):
        login = succeeded(log_in(users, ada.email.upper()))
        assert login["record"]["id"] == ada.id
        assert users.accepts(login["token"])
        assert not auth_app.outside_sql(links, ada.id)
    succeeded(log_in(users, ada.email))
    assert auth_app.outside_sql(links, ada.id)


@pytest.mark.parametrize(("account", "status"), [("unverified", 200), ("linked to another", 400)])
def test_under_the_lock_an_address_alone_opens_no_doubtful_account(
    auth_app, users, body_for, log_in, account, status
):
    ada = users.add(verified=account != "unverified")
    if account == "linked to another":
        succeeded(log_in(users, ada.email, subject="the former holder"))
    body, before = body_for(users, ada.email), auth_app.log().count("oauth2 attempt")
    with ThreadPoolExecutor(1) as pool:
        with locked(auth_app.root):
            login = pool.submit(users.post, "auth-with-oauth2", **body)
            wait_for(lambda: auth_app.log().count("oauth2 attempt") > before, "the first attempt")
            assert not login.done()
        assert login.result().status_code == status


def test_the_redirect_hands_the_code_to_the_page_that_asked(auth_app, users):
    def redirect(caller, state):
        response = caller.call("GET", "/api/oauth2-redirect", params={"state": state, "code": "c"})
        assert response.status_code == 307
        return response.headers["location"].rpartition("-")[2]

    with auth_app.guest.stream(
        "GET", "/api/realtime", headers={PROXY_HEADER: users.address}
    ) as stream:
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        state = next(events)["clientId"]
        assert redirect(users, state) == "failure"
        for caller, outcome in ((auth_app.collection("users"), "failure"), (users, "success")):
            succeeded(users.post("/api/realtime", clientId=state, subscriptions=["@oauth2"]))
            assert redirect(caller, state) == outcome
        assert next(events) == {"state": state, "code": "c"}
        assert redirect(users, state) == "failure"


def test_the_client_secret_is_neither_stored_nor_shown(auth_app, users, log_in):
    shown = [
        log_in(users, new_email()),
        users.call("GET", "auth-methods"),
        *map(auth_app.root.get, ("/api/collections", "/api/settings")),
    ]
    assert not any(GOOGLE_SECRET in response.text for response in shown)
    stored = b"".join(path.read_bytes() for path in auth_app.data_dir.glob("data.db*"))
    assert GOOGLE_SECRET.encode() not in stored


def test_an_address_that_google_does_not_host_proves_nothing(auth_app, provider, log_in):
    members = auth_app.new_collection(oauth2={"enabled": True, "providers": [provider.options()]})
    ada, email = members.add(), new_email()
    assert log_in(members, ada.email, hd=None).status_code == 403
    first = succeeded(log_in(members, email, hd=None))
    again = succeeded(log_in(members, email, hd=None))["record"]
    assert (again["id"], again["verified"]) == (first["record"]["id"], False)
    assert members.accepts(first["token"])
    assert succeeded(log_in(members, email, subject="owner"))["record"]["verified"]
    assert not members.accepts(first["token"])
    assert log_in(members, email, hd=None).status_code == 403


def test_without_a_domain_only_existing_accounts_get_in(tmp_path, provider, log_in):
    client_id, secret = provider.strict_client
    env = {"TASKCONTEXT_GOOGLE_CLIENT_ID": client_id, "TASKCONTEXT_GOOGLE_CLIENT_SECRET": secret}
    env |= dict.fromkeys(google_environment(), "")
    options = {"oauth2": {"providers": [provider.options()]}}
    with AuthApp(tmp_path / "taskcontext", users=options, env=env) as auth_app:
        users = auth_app.collection("users")
        ada = users.add(new_email("example.org"), verified=True)
        assert log_in(users, ada.email, email_verified=False).status_code == 403
        assert log_in(users, new_email(), token=ada.token).status_code == 403
        personal = log_in(users, ada.email, subject="personal", hd=None)
        assert (personal.status_code, "vouches only" in personal.text) == (403, True)
        assert succeeded(log_in(users, ada.email, hd="example.org"))["record"]["id"] == ada.id
        bob = users.add(new_email("gmail.com"), verified=True)
        assert succeeded(log_in(users, bob.email, hd=None))["record"]["id"] == bob.id
        auth_app.run("account", "disable", ada.email)
        assert log_in(users, ada.email).status_code == 403
        others = auth_app.new_collection()
        assert not succeeded(others.call("GET", "auth-methods"))["oauth2"]["enabled"]

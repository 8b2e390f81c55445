"""Hosted identity, against an issuer of our own over TLS on loopback."""

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from hypothesis import given
from hypothesis import strategies as st

from pcx_client import logins
from pcx_client.cli import main as pcx
from pcx_worker import outbound
from pcx_worker.access import assertions
from pcx_worker.errors import OperationError
from support.auth_app import DOMAIN, AuthApp, new_email, succeeded
from support.fuzzing import damaged, examples, noisy
from support.oidc import PICTURE
from support.tls import https_server

PATH = "/api/context/auth-with-assertion"
AUDIENCE = "https://notes.example.com"
KEY, OTHER_KEY = (rsa.generate_private_key(65537, 2048) for _ in range(2))
MIGRATION = """
from pcx_worker.sdk import Collection

def up(app):
    app.save(Collection("notes"))
"""
HOOKS = """
onRecordAuthRequest((e) => {
  if (e.record.get("name") == "Refused") throw new ForbiddenError("Not you")
  e.meta = { method: e.authMethod, email: e.get("contextIdentityEmail") }
  e.next()
}, "users")

onBootstrap((e) => {
  e.next()
  const given = $os.getenv("NOTES_S3_SETTINGS")
  if (!given) return
  const settings = e.app.settings()
  Object.assign(settings.s3, JSON.parse(given))
  e.app.save(settings)
})
"""


def public(key=KEY, kid="one", **changes):
    described = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)
    return described | {"kid": kid, "alg": "RS256", "use": "sig", **changes}


def publish(issuer, *keys):
    issuer.answers[assertions.KEYS_PATH] = 200, {}, json.dumps({"keys": keys}).encode()


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def start(folder, issuer, **changes):
    identity = {"issuer": issuer.url, "audience": AUDIENCE, "workspaceDomain": DOMAIN, **changes}
    config = {"authCollection": "users", "tables": {"notes": []}, "identity": identity}
    files = {"pb_migrations/2_notes.py": MIGRATION, "pb_hooks/main.pb.js": HOOKS}
    return AuthApp(
        folder,
        "--dev",
        users={"fileToken": {"duration": 3600}, "authAlert": {"enabled": False}},
        files=files | {"pocketcontext.json": config},
        env={"SSL_CERT_FILE": str(issuer.certificate), "no_proxy": "localhost"},
    )


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with https_server(tmp_path_factory.mktemp("issuer")) as server:
        publish(server, public())
        yield server


@pytest.fixture(scope="module")
def served_auth_app(tmp_path_factory, issuer):
    with start(tmp_path_factory.mktemp("hosted"), issuer, allowProvisioning=True) as served:
        yield served


@pytest.fixture
def sign(issuer):
    def make(email, *, key=KEY, header=(), age=0, life=60, **changes):
        made = int(time.time()) - age
        claims = {"iss": issuer.url, "aud": AUDIENCE, "sub": email, "jti": secrets.token_hex(8)}
        claims |= {"email": email, "email_verified": True, "hd": DOMAIN}
        claims |= {"iat": made, "exp": made + life, **changes}
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(present, key, "RS256", {"kid": "one", **dict(header)})

    return make


@pytest.fixture
def log_in(users, sign):
    return lambda email, **changes: users.post(PATH, assertion=sign(email, **changes))


def test_the_first_login_makes_an_account_and_the_next_finds_it(users, log_in):
    email = new_email()
    response = log_in(email, name=" Ada ", aud=[AUDIENCE])
    first = succeeded(response)
    assert response.headers["cache-control"] == "no-store"
    assert (first["record"]["name"], first["record"]["verified"]) == ("Ada", True)
    assert first["meta"] == {"method": "context-identity", "email": email}
    assert succeeded(log_in(email, name="Other"))["record"] == first["record"]
    assert users.post("/api/context/query", first["token"], sql="SELECT 1").status_code == 200


def test_nothing_that_the_token_obtains_outlasts_it(users, sign):
    assertion = sign(new_email(), age=20)
    token = succeeded(users.post(PATH, assertion=assertion))["token"]
    claims = claims_of(token)
    assert (claims["context_identity"], claims["exp"]) == (True, claims_of(assertion)["iat"] + 900)
    assert succeeded(users.post("auth-refresh", token))["token"] == token
    file_token = succeeded(users.post("/api/files/token", token))["token"]
    assert claims_of(file_token)["exp"] == claims["exp"]
    grant = succeeded(users.post("/api/context/grants", token, label="Mine", scopes=["read"]))
    assert claims_of(grant["token"])["exp"] <= claims["exp"] + 1


def test_any_signed_assertion_logs_in_or_is_refused(users, sign):
    header = {"alg": "RS256", "kid": "one", "typ": "JWT", "b64": True}
    claims = claims_of(sign("NAME@" + DOMAIN, name="Ada", nbf=0))

    @examples(40)
    @given(
        st.tuples(damaged(header), st.just(claims)) | st.tuples(st.just(header), damaged(claims))
    )
    def check(parts):
        name = secrets.token_hex(8)
        texts = (
            json.dumps(each).replace("NAME", name).replace(claims["jti"], name) for each in parts
        )
        signed = b".".join(jwt.utils.base64url_encode(text.encode()) for text in texts)
        signature = jwt.utils.base64url_encode(KEY.sign(signed, padding.PKCS1v15(), SHA256()))
        assert (
            users.post(PATH, assertion=f"{signed.decode()}.{signature.decode()}").status_code < 500
        )

    check()


@examples(15)
@given(noisy(b'{"assertion": "e30.e30.e30"}'))
def test_any_damaged_body_is_refused(served_auth_app, body):
    assert served_auth_app.guest.post(PATH, content=body).status_code in (400, 401)


def test_an_assertion_works_once(users, sign):
    assertion = sign(new_email())
    with ThreadPoolExecutor(4) as threads:
        answers = threads.map(lambda _: users.post(PATH, assertion=assertion), range(4))
        assert sorted(each.status_code for each in answers) == [200, 401, 401, 401]


@pytest.mark.parametrize(
    "changes",
    [
        {"key": OTHER_KEY},
        *({"header": {name: "x"}} for name in ("kid", "jku", "jwk", "x5u", "crit")),
        *({name: None} for name in ("iss", "aud", "sub", "jti", "iat", "exp", "hd")),
        *({"iss": "https://"}, {"aud": f"{AUDIENCE}/"}, {"aud": [AUDIENCE, "https://x.example"]}),
        *({"sub": "s" * 256}, {"jti": "j" * 15}, {"hd": "example.org"}, {"name": "n" * 12_300}),
        *({"email_verified": False}, {"email_verified": "true"}, {"nbf": 2**33}),
        *({"life": 61}, {"age": 61}, {"age": -60}, {"iat": "1"}),
    ],
    ids=lambda changes: str(changes)[:30],
)
def test_an_invalid_assertion_is_refused(log_in, changes):
    assert log_in(new_email(), **changes).status_code == 401


def test_only_an_rs256_assertion_for_the_workspace_is_taken(users, sign, log_in):
    assert log_in(new_email(f"sub.{DOMAIN}")).status_code == 401
    unsigned = jwt.encode(claims_of(sign(new_email())), None, "none", {"kid": "one"})
    for assertion in (unsigned, "", "a.b.c", "é"):
        assert users.post(PATH, assertion=assertion).status_code == 401


@pytest.mark.parametrize("body", [b"", b'{"assertion":1}', b'{"a":""}', b"{}{}", b" " * 18_001])
def test_a_malformed_request_is_refused(users, body):
    assert users.call("POST", PATH, content=body).status_code == 400


def test_a_subject_and_its_account_stay_together(auth_app, users, log_in):
    ada = users.add(verified=True)
    stored = users.stored(ada.id)
    assert succeeded(log_in(ada.email.upper(), sub="ada"))["record"]["id"] == ada.id
    assert users.stored(ada.id) == stored
    assert log_in(ada.email, sub="another").status_code == 403
    assert log_in(new_email(), sub="ada").status_code == 403
    succeeded(users.call("DELETE", f"records/{ada.id}", auth_app.root.token))
    assert log_in(ada.email, sub="ada").status_code == 403


def test_an_unverified_or_disabled_account_is_not_admitted(auth_app, users, log_in):
    assert log_in(users.add().email).status_code == 403
    token = succeeded(log_in(email := new_email()))["token"]
    auth_app.run("account", "disable", email)
    assert (log_in(email).status_code, users.accepts(token)) == (403, False)


def test_a_hooks_refusal_leaves_nothing(auth_app, log_in):
    tables = "users", "_context_identity_bindings", "_context_identity_replays"
    counts = "SELECT " + ", ".join(f"(SELECT count(*) FROM {table})" for table in tables)
    before = auth_app.outside_sql(counts)
    assert log_in(new_email(), name="Refused").json()["message"] == "Not you."
    assert auth_app.outside_sql(counts) == before


def test_without_provisioning_only_existing_accounts_get_in(tmp_path, issuer, sign):
    with start(tmp_path, issuer) as auth_app:
        users = auth_app.collection("users")
        assert users.post(PATH, assertion=sign(new_email())).status_code == 403
        succeeded(users.post(PATH, assertion=sign(users.add(verified=True).email)))


@pytest.mark.s3
def test_a_folder_set_up_as_in_a_production_container_serves(tmp_path, issuer, sign, bucket):
    auth_app = start(tmp_path, issuer, allowProvisioning=True)
    auth_app.env["NOTES_S3_SETTINGS"] = json.dumps(bucket.settings)
    with auth_app:
        users = auth_app.collection("users")
        login = succeeded(users.post(PATH, assertion=sign(new_email())))
        own, upload = f"records/{login['record']['id']}", {"avatar": ("me.png", PICTURE)}
        avatar = succeeded(users.call("PATCH", own, login["token"], files=upload))["avatar"]
        assert [bucket.read(key) for key in bucket.keys("") if key.endswith(avatar)] == [PICTURE]
        succeeded(auth_app.root.post("/api/backups", json={"name": "nightly.zip"}))
        assert (auth_app.data_dir / "auxiliary.db").is_file()


def test_pcx_logs_in_and_asks_its_command_again(auth_app, sign, tmp_path, monkeypatch, capsys):
    email, file, url = new_email(), tmp_path / "assertion", auth_app.url
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("PCX_ASSERTION_COMMAND", f'test "$PCX_AUDIENCE" = {url} && cat {file}')
    file.write_text(sign(email))
    assert pcx(["--url", url, "login", "--assertion"]) == 0
    assert pcx(["--url", url, "login", "--assertion"]) == 1
    assert "unused and under a minute old" in capsys.readouterr().err
    expired = claims_of(logins.load(url).token) | {"exp": int(time.time())}
    logins.save(url, jwt.encode(expired, "k" * 32))
    file.write_text(sign(email))
    assert pcx(["--url", url, "whoami"]) == 0
    assert email in capsys.readouterr().out


@pytest.fixture
def keys(tmp_path, monkeypatch):
    """The cached keys of another issuer, which is their `issuer`. `clock` holds their time."""
    with https_server(tmp_path) as server:
        cached = assertions.IssuerKeys(server.url)
        cached.issuer, cached.clock = server, [1000]
        monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
        monkeypatch.setenv("no_proxy", "localhost")
        monkeypatch.setattr(outbound, "tls_context", outbound.tls_context.__wrapped__)
        monkeypatch.setattr(assertions, "time", SimpleNamespace(monotonic=lambda: cached.clock[0]))
        yield cached


def test_keys_are_fetched_sparingly_and_never_used_stale(keys):
    publish(keys.issuer, public())
    assert keys.get("one") is keys.get("one")
    publish(keys.issuer, public(OTHER_KEY, "two"))
    with pytest.raises(OperationError, match="no key"):
        keys.get("two")
    keys.clock[0] += 10
    assert keys.get("two")
    keys.issuer.answers[assertions.KEYS_PATH] = 302, {"Location": "/moved"}, b""
    keys.clock[0] += 299
    assert keys.get("two")
    keys.clock[0] += 1
    with pytest.raises(OperationError, match="answered 302"):
        keys.get("two")
    assert keys.issuer.asked == [assertions.KEYS_PATH] * 3


def test_an_unsound_key_set_is_refused(keys):
    for cause, listed in {
        "2048 to 8192": [public(rsa.generate_private_key(65537, 1024))],
        "one kid": [public(), public(OTHER_KEY)],
        "<= 16": [public(kid=str(number)) for number in range(17)],
        "use": [public(use="enc")],
        "too much": [public(extra="x" * 65_536)],
    }.items():
        publish(keys.issuer, *listed)
        keys.clock[0] += 10
        with pytest.raises(OperationError, match=cause):
            keys.get("one")

"""Whatever is sent to an auth or settings route, the answer is not a server error.

The environment pins the mail server, so no generated setting can send mail anywhere else.
"""

import json
import time

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcx_worker.settings.model import Settings
from support.auth_app import AuthApp, new_address, new_email
from support.fuzzing import NOTABLE, damaged_json, examples, scalars, values
from support.worker import PASSWORD

KEYS = {
    "auth-with-password": ["identity", "password", "identityField"],
    "auth-with-oauth2": ["provider", "code", "codeVerifier", "redirectURL", "createData"],
    "auth-with-otp": ["otpId", "password"],
    "auth-refresh": ["token"],
    "request-otp": ["email"],
    "request-verification": ["email"],
    "request-password-reset": ["email"],
    "request-email-change": ["newEmail"],
    "confirm-verification": ["token"],
    "confirm-password-reset": ["token", "password", "passwordConfirm"],
    "confirm-email-change": ["token", "password"],
    "impersonate/{id}": ["duration"],
    "/api/oauth2-redirect": ["state", "code", "error"],
    "/api/settings/test/email": ["email", "template", "collection"],
}
claims = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["auth", "verification", "passwordReset", "emailChange"]) | values,
        "collectionId": st.just("_pb_users_auth_") | values,
        "id": values,
        "exp": st.just(int(time.time()) + 10**6) | values,
        "email": values,
        "newEmail": values,
    }
)
tokens = claims.map(lambda each: jwt.encode(each, "not the server's key" * 2))


def shaped_like(example):
    if isinstance(example, dict):
        keys = st.lists(st.sampled_from(list(example)), min_size=1, max_size=3)
        return keys.flatmap(
            lambda chosen: st.fixed_dictionaries({key: shaped_like(example[key]) for key in chosen})
        )
    if isinstance(example, list):
        return st.lists(shaped_like(example[0]) if example else scalars, max_size=2) | values
    return (
        st.sampled_from([example, *(each for each in NOTABLE if type(each) is type(example))])
        | values
    )


def assert_orderly(response):
    assert response.status_code < 500, response.text
    if response.status_code >= 400:
        assert response.json().keys() == {"data", "message", "status"}


@pytest.mark.parametrize("route", KEYS)
def test_any_body(auth_app, users, route):
    ada = users.add()
    caller = auth_app.root.token if "/" in route else ada.token
    plausible = st.sampled_from([ada.email, PASSWORD, "google", "otp"])

    @examples(40)
    @given(
        st.fixed_dictionaries(
            {
                key: (tokens if key == "token" else plausible) | scalars | values
                for key in KEYS[route]
            }
        )
    )
    def check(body):
        users.address = new_address()
        headers = {"content-type": "application/json"}
        path = route.format(id=ada.id)
        assert_orderly(users.call("POST", path, caller, content=json.dumps(body), headers=headers))

    check()


def test_any_invitation(auth_app, users):
    @examples(20)
    @given(damaged_json({"email": "ADDRESS", "name": "Ada", "mail": True, "expiresIn": 60}))
    def check(body):
        body = body.replace(b"ADDRESS", new_email().encode())
        assert_orderly(users.call("POST", "invite", auth_app.root.token, content=body))

    check()


def test_any_token(users):
    @examples(60)
    @given(tokens | st.from_regex(r"[A-Za-z0-9_.=-]{1,40}", fullmatch=True))
    def check(token):
        assert users.post("auth-refresh", token).status_code == 401

    check()


def test_any_settings_leave_a_server_that_answers(tmp_path, mail):
    example = Settings().export()
    # It would lock this test's superuser out, and has a test of its own.
    del example["superuserIPs"]
    with AuthApp(tmp_path, env=mail.environment) as auth_app:

        @examples(150)
        @given(shaped_like(example))
        def check(change):
            before = auth_app.root.get("/api/settings").json()
            headers = {"content-type": "application/json"}
            response = auth_app.root.patch(
                "/api/settings", content=json.dumps(change), headers=headers
            )
            assert_orderly(response)
            after = auth_app.root.get("/api/settings").json()
            assert after == (response.json() if response.is_success else before)
            assert_orderly(auth_app.guest.post("/api/batch", json={"requests": []}))

        check()
        assert "Traceback" not in auth_app.log()

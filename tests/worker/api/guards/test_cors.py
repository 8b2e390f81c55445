import pytest

ALLOW = "access-control-allow-origin"


def preflight(auth_app, origin):
    asking = {
        "origin": origin,
        "access-control-request-method": "PATCH",
        "access-control-request-headers": "authorization, x-context-trace",
    }
    return auth_app.guest.options("/api/collections/users/records/x", headers=asking)


@pytest.mark.parametrize("origin", ["https://app.example.com", "https://a.b.example.org"])
def test_a_named_origin_may_read_answers_and_errors(auth_app, origin):
    for path in ("/api/health", "/api/settings", "/api/missing"):
        headers = auth_app.guest.get(path, headers={"origin": origin}).headers
        assert (headers[ALLOW], headers["vary"]) == (origin, "Origin")
        assert "access-control-allow-credentials" not in headers
    response = preflight(auth_app, origin)
    assert (response.status_code, response.headers[ALLOW]) == (204, origin)
    assert "PATCH" in response.headers["access-control-allow-methods"]
    assert response.headers["access-control-allow-headers"] == "authorization, x-context-trace"


@pytest.mark.parametrize(
    "origin",
    [
        *("null", "http://app.example.com", "https://app.example.com:8443", "https://example.org"),
        *("https://appxexample.com", "https://app.example.com.example.net"),
        *("https://notexample.org", "https://example.net/.example.org"),
    ],
)
def test_any_other_origin_may_not(auth_app, origin):
    assert ALLOW not in auth_app.guest.get("/api/health", headers={"origin": origin}).headers
    assert ALLOW not in preflight(auth_app, origin).headers


def test_a_page_can_read_the_refusal_of_a_large_body(auth_app):
    response = auth_app.guest.post(
        "/api/collections/users/auth-with-password",
        json={"identity": "x" * 70_000},
        headers={"origin": "https://app.example.com"},
    )
    assert (response.status_code, response.headers[ALLOW]) == (413, "https://app.example.com")

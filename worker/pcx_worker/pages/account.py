"""The account page under `/_/`, which mailed links and the OAuth2 popup lead to."""

from pathlib import Path

from quart import Blueprint, render_template

HEADERS = {
    "cache-control": "no-cache",
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "no-referrer",
}
_ASSETS = Path(__file__).with_name("assets")

blueprint = Blueprint("account", __name__, url_prefix="/_")


@blueprint.get("/")
async def page() -> tuple[str, dict[str, str]]:
    return await render_template("account.html"), HEADERS


@blueprint.get("/auth.css", defaults={"name": "auth.css", "mimetype": "text/css"})
@blueprint.get("/auth.js", defaults={"name": "auth.js", "mimetype": "text/javascript"})
@blueprint.get("/consent.js", defaults={"name": "consent.js", "mimetype": "text/javascript"})
def asset(name: str, mimetype: str) -> tuple[bytes, dict[str, str]]:
    return (_ASSETS / name).read_bytes(), HEADERS | {"content-type": f"{mimetype}; charset=utf-8"}

"""The app's OAuth 2.1 authorization server, through which an assistant connects by URL."""

from pcx_worker.api.oauth.protocol import RESOURCE_METADATA_PATH, RESOURCE_PATH
from pcx_worker.pages import blueprints
from pcx_worker.routing import actions
from pcx_worker.runtime import Runtime

BODY_LIMIT = 16 * 1024
# None of these waits for the write gate. The outbound ones may fetch a client's metadata.
ROUTES = {
    f"GET {RESOURCE_METADATA_PATH}": actions.OPEN,
    f"GET {RESOURCE_METADATA_PATH}{RESOURCE_PATH}": actions.OPEN,
    "GET /.well-known/oauth-authorization-server": actions.OPEN,
    "POST /oauth/register": actions.OPEN,
    "GET /oauth/authorize": actions.Action("open", "outbound"),
    "POST /oauth/consent": actions.login("outbound"),
    "POST /oauth/token": actions.OPEN,
    "POST /oauth/revoke": actions.OPEN,
}


def install(runtime: Runtime) -> None:
    if runtime.config:
        blueprints.register(runtime, f"{__name__}.views:blueprint", ROUTES, body_limit=BODY_LIMIT)

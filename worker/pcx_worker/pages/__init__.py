"""Browser pages: the app's pb_public/ if it has one, or else the built-in page."""

from functools import partial
from pathlib import Path

from pcx_worker.pages import (
    addresses,
    blueprints,
    built_in,
    drafts,
    markdown_route,
    rights,
)
from pcx_worker.pages.display import FILE_NAME, load_pages
from pcx_worker.pages.folder import Folder
from pcx_worker.pages.info import check_server_set_fields, send_info
from pcx_worker.routing import actions
from pcx_worker.routing.guards import require_auth
from pcx_worker.runtime import Runtime

_ACCOUNT_ROUTES = {
    f"GET /_/{name}": actions.OPEN for name in ("{$}", "auth.css", "auth.js", "consent.js")
}


def install(runtime: Runtime) -> None:
    blueprints.register(runtime, f"{__name__}.account:blueprint", _ACCOUNT_ROUTES)
    router, public = runtime.app.router, runtime.options.public_dir
    if config := runtime.config:
        check_server_set_fields(runtime.app, config)
        pages = load_pages(runtime.app, config, Path(config.source).with_name(FILE_NAME))
        info = partial(send_info, config, pages)
        router.add("GET", "/api/context/info", info, action=actions.OPEN)
        router.add(
            "POST",
            "/api/context/rights",
            partial(rights.send_rights, config),
            require_auth(config.auth_collection),
            action=actions.READ,
        )
        router.add(
            "POST",
            "/api/context/markdown",
            markdown_route.send_tokens,
            require_auth(),
            action=actions.READ,
            body_limit=markdown_route.BODY_LIMIT,
        )
        router.add(
            "POST",
            "/api/context/drafts",
            drafts.send_departed,
            action=actions.OPEN,
            body_limit=drafts.BODY_LIMIT,
        )
        if addresses.takes_addresses(pages):
            router.add(
                "POST",
                "/api/context/address",
                addresses.send_account,
                require_auth(config.auth_collection),
                action=actions.READ,
                body_limit=addresses.BODY_LIMIT,
            )
    if public.is_dir():
        folder = Folder(public, headers={}, index_fallback=True)
        router.add("GET", "/{path...}", folder.serve, action=actions.OPEN)
    elif config:  # The built-in page reads through SQL, which needs pocketcontext.json.
        router.add("GET", "/{path...}", built_in.serve, action=actions.OPEN)

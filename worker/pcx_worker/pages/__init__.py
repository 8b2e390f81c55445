"""Browser pages: the app's pb_public/ if it has one, or else the built-in page in static/."""

from functools import partial
from pathlib import Path

from pcx_worker.pages import account, addresses, blueprints, markdown_route, rights
from pcx_worker.pages.display import FILE_NAME, load_pages
from pcx_worker.pages.folder import Folder
from pcx_worker.pages.info import check_server_set_fields, send_info
from pcx_worker.routing import actions
from pcx_worker.routing.guards import require_auth
from pcx_worker.runtime import Runtime

_BUILT_IN = Path(__file__).with_name("static")
_BUILT_IN_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "frame-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "referrer-policy": "no-referrer",
}


def install(runtime: Runtime) -> None:
    blueprints.register(runtime, account.blueprint, page=actions.OPEN, asset=actions.OPEN)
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
    elif runtime.config:
        folder = Folder(_BUILT_IN, headers=_BUILT_IN_HEADERS, index_fallback=False)
    else:
        return  # The built-in page reads through SQL, which needs pocketcontext.json.
    router.add("GET", "/{path...}", folder.serve, action=actions.OPEN)

"""The routes that log accounts in, and the middleware that recognises their tokens."""

from functools import partial
from typing import TYPE_CHECKING

from pcx_worker.api.auth import links, methods, oauth2, pages, password, sessions
from pcx_worker.api.auth.codes import CodeLogin
from pcx_worker.auth.accounts import DEFAULT_COLLECTION
from pcx_worker.mail.sending import outbox
from pcx_worker.routing.guards import require_superuser
from pcx_worker.routing.router import Lane, Middleware, RouteHandler
from pcx_worker.settings import environment

if TYPE_CHECKING:
    from pcx_worker.runtime import Runtime

LOAD_ACCOUNT_PRIORITY = -1020
BODY_LIMIT = 64 * 1024
MAIL_DRAIN_SECONDS = 2.0
PREFIX = "/api/collections/{collection}/"


def install(runtime: "Runtime") -> None:
    # A mistake in the environment stops the start here, and not at someone's first login.
    environment.current()
    router = runtime.app.router
    app_accounts = runtime.config.auth_collection if runtime.config else DEFAULT_COLLECTION
    codes, mailed = CodeLogin(), links.MailedLinks()
    router.use(Middleware(sessions.load_account, LOAD_ACCOUNT_PRIORITY, "pbLoadAuthToken"))
    router.add("GET", PREFIX + "auth-methods", partial(methods.list_methods, app_accounts))
    # What lets a guest run bcrypt has the login lane, so that a flood of it holds up no write.
    # What waits for another server has the outbound lane, so that its outage holds up no login.
    posts: dict[str, tuple[RouteHandler, Lane]] = {
        "auth-with-password": (password.log_in, "login"),
        "auth-with-oauth2": (partial(oauth2.log_in, app_accounts), "outbound"),
        "auth-refresh": (sessions.refresh, "read"),
        "request-otp": (codes.request, "login"),
        "auth-with-otp": (codes.log_in, "login"),
        "request-verification": (mailed.request_verification, "read"),
        "confirm-verification": (links.confirm_verification, "write"),
        "request-password-reset": (mailed.request_password_reset, "read"),
        "confirm-password-reset": (links.confirm_password_reset, "write"),
        "request-email-change": (mailed.request_email_change, "outbound"),
        "confirm-email-change": (links.confirm_email_change, "write"),
    }
    add = partial(router.add, lane="read", body_limit=BODY_LIMIT)
    for name, (handler, lane) in posts.items():
        add("POST", PREFIX + name, handler, lane=lane)
    add("POST", PREFIX + "impersonate/{id}", sessions.impersonate, require_superuser())
    for method in ("GET", "POST"):
        add(method, "/api/oauth2-redirect", oauth2.pass_code_to_opener)
    pages.add_routes(router)
    runtime.closing.callback(outbox.drain, MAIL_DRAIN_SECONDS)

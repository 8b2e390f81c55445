"""The routes that log accounts in, and the middleware that recognises their tokens."""

from functools import partial

from pcx_worker.access.scopes import WriteGuard
from pcx_worker.api.auth import identity, invitations, links, methods, oauth2, password, sessions
from pcx_worker.api.auth.codes import CodeLogin
from pcx_worker.auth.accounts import DEFAULT_COLLECTION
from pcx_worker.mail.sending import outbox
from pcx_worker.routing import actions
from pcx_worker.routing.actions import Action
from pcx_worker.routing.guards import require_superuser
from pcx_worker.routing.router import Middleware, RouteHandler
from pcx_worker.runtime import Runtime
from pcx_worker.settings import environment

LOAD_ACCOUNT_PRIORITY = -1020
BODY_LIMIT = 64 * 1024
MAIL_DRAIN_SECONDS = 2.0
PREFIX = "/api/collections/{collection}/"


def install(runtime: Runtime) -> None:
    # An error in the environment stops the start here, and not at someone's first login.
    environment.current()
    router = runtime.app.router
    app_accounts = runtime.config.auth_collection if runtime.config else DEFAULT_COLLECTION
    guard = WriteGuard()
    runtime.app.db.observe(guard)
    runtime.app.write_listeners.insert(0, guard.check_row)
    codes = CodeLogin(trusts_hooks=bool(runtime.config and runtime.config.maintenance.mails_codes))
    mailed = links.MailedLinks()
    router.use(Middleware(sessions.load_caller, LOAD_ACCOUNT_PRIORITY, "pbLoadAuthToken"))
    add, login = partial(router.add, body_limit=BODY_LIMIT), actions.login
    list_methods = partial(methods.list_methods, app_accounts)
    add(
        "GET",
        PREFIX + "auth-methods",
        list_methods,
        action=Action("open", labels=("listAuthMethods",)),
    )
    # Routes where a guest runs bcrypt use the login pool, so that a flood holds up no write.
    # Routes that wait for another server use the outbound pool, so its outage holds up no login.
    posts: dict[str, tuple[RouteHandler, Action]] = {
        "auth-with-password": (password.log_in, login("login", "authWithPassword", "auth")),
        "auth-with-oauth2": (
            partial(oauth2.log_in, app_accounts),
            login("outbound", "authWithOAuth2", "auth"),
        ),
        # A grant may ask whom it stands for. It gets its own token back.
        "auth-refresh": (sessions.refresh, actions.read("authRefresh")),
        "request-otp": (codes.request, login("login", "requestOTP")),
        "auth-with-otp": (codes.log_in, login("login", "authWithOTP", "auth")),
        "request-verification": (mailed.request_verification, login("read", "requestVerification")),
        "confirm-verification": (links.confirm_verification, login("write", "confirmVerification")),
        "request-password-reset": (
            mailed.request_password_reset,
            login("read", "requestPasswordReset"),
        ),
        "confirm-password-reset": (
            links.confirm_password_reset,
            login("write", "confirmPasswordReset"),
        ),
        "request-email-change": (
            mailed.request_email_change,
            login("outbound", "requestEmailChange"),
        ),
        "confirm-email-change": (links.confirm_email_change, login("write", "confirmEmailChange")),
    }
    for name, (handler, action) in posts.items():
        add("POST", PREFIX + name, handler, action=action)
    impersonate = PREFIX + "impersonate/{id}"
    add("POST", impersonate, sessions.impersonate, require_superuser(), action=actions.ADMIN_READ)
    inviting = Action("administer", "outbound", waits_for_lock=True)
    add("POST", PREFIX + "invite", invitations.invite, require_superuser(), action=inviting)
    invited = PREFIX + "invitations"
    add("GET", invited, invitations.list_pending, require_superuser(), action=actions.ADMIN_READ)
    for method in ("GET", "POST"):
        add(method, "/api/oauth2-redirect", oauth2.pass_code_to_opener, action=login("read"))
    identity.install(runtime, BODY_LIMIT)
    runtime.closing.callback(outbox.drain, MAIL_DRAIN_SECONDS)

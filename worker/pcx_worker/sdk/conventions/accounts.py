"""The account policy, and the directory through which SQL and relations see accounts."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from pcx_worker.app import App
from pcx_worker.errors import UnauthorizedError
from pcx_worker.records.actor import ACCOUNTS, DIRECTORY
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import BoolField, TextField
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.router import Middleware
from pcx_worker.sdk.conventions.integrity import no_deletes
from pcx_worker.sdk.conventions.needs import needs
from pcx_worker.sdk.conventions.schema import SIGNED_IN, allow, create_collection
from pcx_worker.sdk.conventions.writes import Write, before_save, guard, permit, require, stages

H = TypeVar("H", bound=Callable[[Record], Iterable[str]])

TOKEN_SECONDS = 7 * 24 * 60 * 60
_NAME_LENGTH = 255
_JUST_AFTER_THE_TOKEN_IS_READ = -1019


def create_accounts(app: App) -> None:
    """Set up `users`, which only the operator or a Google login adds to, and `user_directory`."""
    exists = app.collections.get(ACCOUNTS)
    users = app.find_collection(ACCOUNTS) if exists else Collection(ACCOUNTS, type="auth")
    users.remove_fields("avatar")
    users.add_fields(
        TextField("name", max=_NAME_LENGTH, help="The name that others see."),
        BoolField("disabled", help="A disabled account cannot sign in, and its tokens are void."),
    )
    own = f"{SIGNED_IN} && id = @request.auth.id"
    keeps_status = "@request.body.disabled:changed = false"
    users.list_rule = users.view_rule = own
    users.create_rule = '@request.context = "oauth2"'
    users.update_rule = f"{own} && {keeps_status}"
    users.delete_rule = None
    users.auth_rule = "disabled = false"
    users.auth_token.duration = TOKEN_SECONDS
    # Assistants sign in from ever new addresses; a mail for each would be noise.
    users.auth_alert.enabled = False
    users.oauth2.mapped_fields.name = "name"
    users.oauth2.mapped_fields.avatar_url = ""
    app.save(users)
    create_collection(
        app,
        DIRECTORY,
        TextField("name", max=_NAME_LENGTH, presentable=True, help="The account's display name."),
        BoolField("disabled", help="The account can no longer sign in."),
    )
    allow(app, DIRECTORY, read=SIGNED_IN)


def drop_accounts(app: App) -> None:
    """Drop the directory. The accounts stay, closed to all but superusers."""
    app.delete(app.find_collection(DIRECTORY))
    allow(app, ACCOUNTS)


def accounts(app: App) -> None:
    """Keep the directory in step with `users`. Accounts are disabled, never deleted."""
    no_deletes(app, ACCOUNTS, DIRECTORY)
    before_save(app, ACCOUNTS)(_end_sessions_when_disabled)
    guard(app, ACCOUNTS)(_refuse_renaming)
    # First, so that an app's own steps can point relations at a new account.
    stages(app, ACCOUNTS).after_save.insert(0, _mirror)
    app.router.use(Middleware(_refuse_bad_tokens, _JUST_AFTER_THE_TOKEN_IS_READ))


def verified_account(app: App, address: str) -> str:
    """Returns the id of the verified account with this address, or "" if there is none."""
    query = (
        f"SELECT id FROM {ACCOUNTS} WHERE email = ? COLLATE NOCASE AND verified ORDER BY created"
    )
    found = app.sql(query, [address]) if address else []
    return str(found[0]["id"]) if found else ""


def by_address(app: App, collection: str, name: str = "account") -> None:
    """Lets an account field also take an email address, which unlike a name cannot be imitated."""
    needs(app, collection, name)
    stages(app, collection).by_address.add(name)

    @before_save(app, collection)
    def resolve(write: Write) -> None:
        if "@" in (address := write.record[name]):
            account = verified_account(app, address)
            require(account, name, "There is no verified account with that address")
            write.record[name] = account


def handover(app: App) -> Callable[[H], H]:
    """Decorator for a function that says what a disabled account alone owned.

    It gets the account, and yields a sentence for each thing, with how to hand it on.
    """

    def add(describe: H) -> H:
        app.handovers.append(describe)
        return describe

    return add


def _refuse_renaming(write: Write) -> None:
    """Refuses a client's renaming of an account, which would let it pose as someone else."""
    permit(not (write.before and write.changed("name")), "Only the operator renames an account")


def _end_sessions_when_disabled(write: Write) -> None:
    if write.before and write.became("disabled", True):
        write.record.refresh_token_key()


def _mirror(write: Write) -> None:
    app, account = write.app, write.record
    entry = app.get_record(DIRECTORY, account.id) or app.new_record(DIRECTORY, {"id": account.id})
    entry["name"] = account["name"] or account["email"].partition("@")[0]
    entry["disabled"] = account["disabled"]
    if entry.is_new or entry.changed("name", "disabled"):
        app.save(entry)


def _refuse_bad_tokens(e: RequestEvent) -> None:
    """Answers 401 to a bad token. As a guest it would get empty lists, which look like no data."""
    pattern = e.exchange.pattern
    about_records = "/records" in pattern or pattern == "/api/batch"
    if about_records and e.auth is None and e.request.headers.get("authorization"):
        raise UnauthorizedError("The token is invalid or has expired. Sign in again")
    e.next()

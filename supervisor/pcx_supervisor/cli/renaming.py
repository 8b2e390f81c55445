"""The `rename` and `remove` commands. They edit apps.toml, which the supervisor may only read."""

from argparse import Namespace
from collections.abc import Callable

from pcx_supervisor.cli.remote import ask, state_paths
from pcx_supervisor.config.document import Document
from pcx_supervisor.config.editing import edit_app
from pcx_supervisor.config.loader import APP_NAME, find_config, load_config, unknown_app
from pcx_supervisor.control.client import confirm
from pcx_supervisor.errors import Declined, SupervisorError


def rename(arguments: Namespace) -> None:
    old, new = arguments.old, arguments.new
    if not APP_NAME.fullmatch(new) or new == old:
        raise SupervisorError(
            "give a new name of up to 63 letters, digits, hyphens and underscores"
        )
    _apply(arguments, old, new, lambda: ask(arguments, old=old, new=new))


def remove(arguments: Namespace) -> None:
    name = arguments.app
    _require_state(arguments, name)
    question = f"Stop {name} for good, and move its data and backups aside?"
    if not (arguments.yes or confirm(question)):
        raise Declined("nothing was changed; answer y, or pass --yes, to go ahead")
    _apply(arguments, name, None, lambda: ask(arguments, app=name))


def _require_state(arguments: Namespace, name: str) -> None:
    known = [each.root.name for each in state_paths(arguments).apps()]
    if name not in known:
        raise unknown_app(name, known)


def _apply(arguments: Namespace, old: str, new: str | None, send: Callable[[], object]) -> None:
    """Edits the file if the operator has not, and undoes that unless the state has moved."""
    _require_state(arguments, old)
    file = find_config(arguments.config)
    original = file.read_bytes()
    listed = old in load_config(file).apps
    if listed:
        edit_app(Document(file), old, new)
    try:
        send()
    except SupervisorError:
        if listed and state_paths(arguments).app(old).root.exists():
            file.write_bytes(original)
        raise

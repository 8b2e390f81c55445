"""Tells which accounts an upgrade would give rows to or take rows from."""

from collections import defaultdict
from collections.abc import Iterator

from pcx_supervisor import protocol
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.processes.timeouts import work_timeout
from pcx_supervisor.releases.store import Release

MOST_NAMED = 10
UNENFORCED = (
    "Without snapshot.enforce, the record API, files and realtime follow their rules alone, and may"
    " give rows that SQL hides. `check` names them."
)
_ENFORCED = "filters enforced"
# The worker's own time for comparing, and as much again for the account that it is at by then.
_COMPARE_SECONDS = 40


def has_filters(description: protocol.Description) -> bool:
    facts = description.exposure.items()
    return any(name.startswith("rows of ") and rows != "all" for name, rows in facts)


def drops_enforcement(before: protocol.Description | None, after: protocol.Description) -> bool:
    return bool(before and before.exposure.get(_ENFORCED) and not after.exposure.get(_ENFORCED))


async def preview_access(app: App, reporter: Reporter, current: Release, new: Release) -> bool:
    """Says who would gain or lose rows. Returns whether an account is known to gain any."""
    earlier, seconds = current.folder / "pocketcontext.json", work_timeout(app.config)
    try:
        printed = await app.run_command(
            new, "access", "--json", "--since", earlier, seconds=seconds + _COMPARE_SECONDS
        )
        comparison = protocol.read(protocol.AccessComparison, printed)
    except SupervisorError as error:
        # An older worker has no such command.
        reporter.say(f"Who would gain or lose rows cannot be told: {explain(error)}")
        return False
    for line in _lines(comparison):
        reporter.say(line)
    return any(change.gained for change in comparison.changes)


def _lines(comparison: protocol.AccessComparison) -> Iterator[str]:
    groups: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    for change in comparison.changes:
        for verb, count in (("gained", change.gained), ("lost", change.lost)):
            if count:
                groups[change.table, verb].append((count, change.email))
    yield "Who would gain or lose rows:" + ("" if groups else " nobody")
    for (table, verb), accounts in sorted(groups.items()):
        most = sorted(accounts, key=lambda each: -each[0])[:MOST_NAMED]
        named = ", ".join(f"{email} ({count})" for count, email in most)
        more = len(accounts) - len(most)
        yield f"  {table}: {verb} by {named}" + (f" and {more} more" if more else "")
    if comparison.compared < comparison.accounts:
        yield f"  Time ran out after {comparison.compared} of {comparison.accounts} accounts."

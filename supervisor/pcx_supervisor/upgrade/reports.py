"""The lines that tell the operator what an upgrade or a restore would change."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pcx_supervisor import protocol
from pcx_supervisor.backups.folders import read_manifest
from pcx_supervisor.lifecycle.app import App

# The kind of the backup that `recover` makes of what it has downloaded.
_DOWNLOAD = "offsite"


def migration_lines(names: list[str]) -> Iterator[str]:
    yield "Pending migrations:" if names else "Pending migrations: none"
    yield from (f"  {name}" for name in names)


def difference_lines(
    title: str, before: Mapping[str, str], after: Mapping[str, str]
) -> Iterator[str]:
    lines = []
    for name in dict.fromkeys([*before, *after]):
        if name not in after:
            lines.append(f"  - {_fact(name, before[name])}")
        elif name not in before:
            lines.append(f"  + {_fact(name, after[name])}")
        elif before[name] != after[name]:
            lines.append(f"  ~ {name}: {before[name]} -> {after[name]}")
    yield f"{title}:" if lines else f"{title}: none"
    yield from lines


def loss_lines(source: Path, rehearsal: protocol.Rehearsal) -> Iterator[str]:
    """Describes the changes that going back to a backup discards."""
    manifest = read_manifest(source)
    is_download = manifest and manifest.kind == _DOWNLOAD
    backup = f"the copy of {manifest.created_at[:19]}Z" if manifest and is_download else source.name
    if rehearsal.problem:
        yield f"The current data cannot be compared with {backup}: {rehearsal.problem}"
    elif not rehearsal.changes:
        yield f"No record has changed since {backup}."
    else:
        yield f"This discards the changes made since {backup}:"
        for collection, counts in rehearsal.changes.items():
            summary = ", ".join(f"{count} {verb}" for verb, count in counts.items() if count)
            yield f"  {collection}: {summary}" + (", which return" * bool(counts.get("deleted")))


def unreadable_data_lines(app: App, source: Path) -> Iterator[str]:
    """Warns of what a restore cannot keep, because the data that it replaces cannot be read."""
    if not (manifest := read_manifest(source)):
        return
    yield "Warning: access that was taken away since the newest backup comes back."
    if taken := [
        f"  {entry['time']} {entry['message']}"
        for entry in app.history.latest_entries()
        if entry.get("action") in ("disable", "revoke") and entry["time"] >= manifest.created_at
    ]:
        yield "Check these afterwards, and what superusers and hooks did:"
        yield from taken
    if app.config.offsite and app.config.offsite.continuous and manifest.kind != _DOWNLOAD:
        yield f"`recover {app.name}` keeps those changes, and the writes up to the last seconds."


def harm_lines(rehearsal: protocol.Rehearsal) -> Iterator[str]:
    if rehearsal.missing_files:
        yield f"The data cannot be backed up: {rehearsal.missing_files}"
    for title, lines in (
        ("The migrations lose data, or make it invalid:", rehearsal.losses),
        ("Access that was taken away since then does not come back:", rehearsal.revocations),
    ):
        if lines:
            yield title
            yield from (f"  {line}" for line in lines)


def _fact(name: str, detail: str) -> str:
    return f"{name}: {detail}" if detail else name

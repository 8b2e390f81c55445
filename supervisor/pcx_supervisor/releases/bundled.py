"""Brings a copy of a bundled app up to the installed version, and keeps the operator's edits.

The copy's ORIGIN_FILE records the files as they were bundled, which tells an edit from an update.
pcx 0.1.0 wrote none, so the hashes of its apps are in bundled-0.1.0.json.
"""

import contextlib
import hashlib
import json
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from pcx_supervisor import __version__, durable
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.releases import source
from pcx_supervisor.releases.merging import merge

_FIRST_RELEASE = Path(__file__).with_name("bundled-0.1.0.json")


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """A bundled app at one version of pcx."""

    version: Literal[1] = 1
    app: str
    pcx: str
    hashes: dict[str, str]
    texts: dict[str, str] = {}


@dataclass
class Update:
    """What an update would do, by file name."""

    origin: Origin
    writes: dict[str, bytes | None] = field(default_factory=dict)
    """The new content, or None to remove the file."""
    outcomes: dict[str, str] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)


def describe(bundled_app: Path) -> Origin:
    files = {file.name: file.path.read_bytes() for file in source.list_files(bundled_app)}
    return Origin(
        app=bundled_app.name,
        pcx=__version__,
        hashes={name: _hash(data) for name, data in files.items()},
        texts={name: text for name, data in files.items() if (text := _text(data)) is not None},
    )


def record(folder: Path, origin: Origin) -> None:
    _write(folder / source.ORIGIN_FILE, msgspec.json.format(msgspec.json.encode(origin)) + b"\n")


def plan_update(folder: Path, bundled_apps: Path, resolved: Collection[str] = ()) -> Update:
    """Compares the copy in `folder`. The files named in `resolved` stay as they are."""
    base = _origin_of(folder)
    if _numbers(base.pcx) > _numbers(__version__):
        raise SupervisorError(f"{folder} is from pcx {base.pcx}; install that or a later version")
    if base.app not in (each.name for each in bundled_apps.iterdir()):
        raise SupervisorError(f"pcx {__version__} has no bundled app {base.app}")
    update = Update(describe(bundled_apps / base.app))
    for name in sorted(base.hashes.keys() | update.origin.hashes.keys()):
        if name.startswith("/") or ".." in Path(name).parts:
            raise SupervisorError(f"{folder / source.ORIGIN_FILE} names {name}, outside the app")
        ours, theirs = _read(folder / name), _read(bundled_apps / base.app / name)
        was, mine = base.hashes.get(name), None if ours is None else _hash(ours)
        if mine == (new := update.origin.hashes.get(name)):
            continue
        if new == was or name in resolved:
            update.outcomes[name] = "kept yours"
        elif mine == was:
            update.writes[name] = theirs
            update.outcomes[name] = "removed" if not new else "updated" if was else "added"
        elif merged := _merge_file(name, base.texts.get(name), ours, theirs):
            update.writes[name], update.outcomes[name] = merged, "merged"
        else:
            update.conflicts.append(name)
    return update


def apply_update(folder: Path, update: Update) -> None:
    """Writes the files, and the record last, so that it can be repeated if it is cut short."""
    for name, content in update.writes.items():
        if content is None:
            (folder / name).unlink()
        else:
            _write(folder / name, content)
    record(folder, update.origin)


def _origin_of(folder: Path) -> Origin:
    if recorded := durable.read_json(folder / source.ORIGIN_FILE, Origin):
        return recorded
    for origin in durable.read_json(_FIRST_RELEASE, list[Origin]) or []:
        first = [name for name in origin.hashes if name.startswith("pb_migrations/")]
        if all(_hash(_read(folder / name) or b"") == origin.hashes[name] for name in first):
            return origin
    raise SupervisorError(f"{folder} is not a copy of a bundled app that `init` or `demo` made")


def _merge_file(
    name: str, base: str | None, ours: bytes | None, theirs: bytes | None
) -> bytes | None:
    if base is None or ours is None or theirs is None:
        return None
    mine, new = _text(ours), _text(theirs)
    if mine is None or new is None or (merged := merge(base, mine, new)) is None:
        return None
    try:
        if name.endswith(".json"):
            json.loads(merged, object_pairs_hook=_refuse_repeats)
    except (ValueError, RecursionError):
        return None
    return merged.encode()


def _refuse_repeats(pairs: list[tuple[str, object]]) -> None:
    """Both sides may have added one key, in different places."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")


def _text(data: bytes) -> str | None:
    """The text, whatever encoding and line ends an editor or Git gave it, or None for binary."""
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    return None


def _hash(data: bytes) -> str:
    text = _text(data)
    return hashlib.sha256(data if text is None else text.encode()).hexdigest()[:20]


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".#{file.name}")  # No release takes a file of such a name.
    draft.write_bytes(content)
    if file.exists():
        shutil.copymode(file, draft)
    draft.replace(file)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]

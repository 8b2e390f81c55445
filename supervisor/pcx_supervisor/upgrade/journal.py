"""The journal: the upgrade that is under way, and those that can be rolled back."""

from pathlib import Path
from typing import Literal

import msgspec

from pcx_supervisor import durable
from pcx_supervisor.upgrade.steps import Remedy, Step, remedy

Kind = Literal["restart", "upgrade", "restore", "rollback"]


class RollbackPoint(msgspec.Struct, frozen=True):
    """A release, and the id of the backup made as it was replaced."""

    release: str
    backup: str


class Upgrade(msgspec.Struct, frozen=True, kw_only=True):
    """One upgrade and the step that it has reached, as stored in journal.json."""

    version: Literal[1] = 1
    kind: Kind
    step: Step = Step.STAND_BY
    old_release: str | None
    new_release: str
    backup: str | None = None
    """The folder of the backup that this upgrade makes."""
    source: str | None = None
    """The folder of the backup that it installs."""
    data_dir: str | None = None
    """The data that the backup is of, with links resolved."""
    points: list[RollbackPoint]
    """What can be rolled back once it has committed, oldest first."""

    @property
    def remedy(self) -> Remedy:
        return remedy(self.step, backs_up=self.backup is not None)


class _Points(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    points: list[RollbackPoint]


class Journal:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "journal.json"
        self._points_file = folder / "rollback.json"

    def read(self) -> Upgrade | None:
        return durable.read_json(self._file, Upgrade)

    def write(self, upgrade: Upgrade, step: Step) -> None:
        durable.write_json(self._file, msgspec.structs.replace(upgrade, step=step))

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)
        durable.fsync_path(self._file.parent)

    def points(self) -> list[RollbackPoint]:
        stored = durable.read_json(self._points_file, _Points)
        return stored.points if stored else []

    def set_points(self, points: list[RollbackPoint]) -> None:
        if points != self.points():
            durable.write_json(self._points_file, _Points(points=points))

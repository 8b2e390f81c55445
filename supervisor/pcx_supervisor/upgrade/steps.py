"""The steps of an upgrade, and what to do if one is cut short. No I/O.

A step is journalled before it is taken, so the journal names one that may be anywhere from not
begun to complete, and its remedy must be right for all of those.

Two rules keep every acknowledged write. The old worker acknowledges none between HOLD and ABANDON,
so UNDO discards nothing. The new worker acknowledges none before ACTIVATE, and from COMMIT on
there is no way back.
"""

from enum import Enum, StrEnum, auto


class Step(StrEnum):
    STAND_BY = auto()
    HOLD = auto()
    STOP = auto()
    BACK_UP = "snapshot"  # Its name in the protocol and in the journal.
    YIELD = auto()
    INSTALL = auto()
    BOOT = auto()
    PROBE = auto()
    COMMIT = auto()
    HAND_OVER = auto()
    ACTIVATE = auto()
    FINISH = auto()
    ABANDON = auto()
    """Records that an undo is done: it must not be repeated once the old worker writes again."""


class Remedy(Enum):
    """The way to recover from an interrupted step."""

    DROP = auto()
    """The data is as it was: remove the leftovers."""
    UNDO = auto()
    """The data may have changed: put the backup back, then drop."""
    FINISH = auto()
    """The new release is committed: record that, and complete the backup."""


class OldWorker(Enum):
    """The part that the old worker plays during an upgrade."""

    NONE = auto()
    SERVES_ON = auto()
    STOPS = auto()
    """The app may write outside the server, so holding the server's writes is not enough."""


REMEDIES = {
    Step.STAND_BY: Remedy.DROP,
    Step.HOLD: Remedy.DROP,
    Step.STOP: Remedy.DROP,
    Step.BACK_UP: Remedy.DROP,
    Step.YIELD: Remedy.DROP,
    Step.INSTALL: Remedy.UNDO,
    Step.BOOT: Remedy.UNDO,
    Step.PROBE: Remedy.UNDO,
    Step.COMMIT: Remedy.FINISH,
    Step.HAND_OVER: Remedy.FINISH,
    Step.ACTIVATE: Remedy.FINISH,
    Step.FINISH: Remedy.FINISH,
    Step.ABANDON: Remedy.DROP,
}


def plan(old_worker: OldWorker, *, backs_up: bool, installs: bool) -> list[Step]:
    """Lists the steps up to the new worker's activation."""
    serves_on = old_worker is OldWorker.SERVES_ON
    wanted = {
        Step.STAND_BY: True,
        Step.HOLD: serves_on,
        Step.STOP: old_worker is OldWorker.STOPS,
        Step.BACK_UP: backs_up,
        Step.YIELD: serves_on,
        Step.INSTALL: installs,
        Step.BOOT: True,
        Step.PROBE: True,
        Step.COMMIT: True,
        Step.HAND_OVER: serves_on,
        Step.ACTIVATE: True,
    }
    return [step for step, needed in wanted.items() if needed]


def remedy(step: Step, *, backs_up: bool) -> Remedy:
    """Returns an interrupted step's remedy. A restart changes no data, so it is never undone."""
    found = REMEDIES[step]
    return Remedy.DROP if found is Remedy.UNDO and not backs_up else found

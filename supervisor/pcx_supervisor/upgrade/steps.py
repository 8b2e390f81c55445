"""The steps of a transition, and what to do if one is cut short. No I/O.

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
    SNAPSHOT = auto()
    YIELD = auto()
    INSTALL = auto()
    BOOT = auto()
    PROBE = auto()
    COMMIT = auto()
    HAND_OVER = auto()
    ACTIVATE = auto()
    FINISH = auto()
    ABANDON = auto()
    """Follows an undo, which must never be repeated once the old worker writes again."""


class Remedy(Enum):
    DROP = auto()
    """The data is as it was: remove the leftovers."""
    UNDO = auto()
    """The data may have changed: put the snapshot back, then drop."""
    FINISH = auto()
    """The new release is the app: record that, and complete the backup."""


class Predecessor(Enum):
    NONE = auto()
    SERVES_ON = auto()
    STOPS = auto()
    """It has not promised to write only through the server, so a hold would prove nothing."""


REMEDIES = {
    Step.STAND_BY: Remedy.DROP,
    Step.HOLD: Remedy.DROP,
    Step.STOP: Remedy.DROP,
    Step.SNAPSHOT: Remedy.DROP,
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


def plan(predecessor: Predecessor, *, snapshots: bool, installs: bool) -> list[Step]:
    """The steps up to the new worker's activation."""
    serves_on = predecessor is Predecessor.SERVES_ON
    wanted = {
        Step.STAND_BY: True,
        Step.HOLD: serves_on,
        Step.STOP: predecessor is Predecessor.STOPS,
        Step.SNAPSHOT: snapshots,
        Step.YIELD: serves_on,
        Step.INSTALL: installs,
        Step.BOOT: True,
        Step.PROBE: True,
        Step.COMMIT: True,
        Step.HAND_OVER: serves_on,
        Step.ACTIVATE: True,
    }
    return [step for step, needed in wanted.items() if needed]


def remedy(step: Step, *, snapshots: bool) -> Remedy:
    """A restart takes no snapshot and changes no table, so it has nothing to undo."""
    found = REMEDIES[step]
    return Remedy.DROP if found is Remedy.UNDO and not snapshots else found

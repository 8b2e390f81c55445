"""The life of one app as a table, with no I/O.

An app is always in one State. `keeper` does that state's work (boot a worker, watch it, wait
out a delay, wait for a connection) until the work yields an Event, and this table names the
next state. Operators' commands are events too. A pair that is not listed cannot happen.

There is no fatal state: a broken app goes round STARTING and BACKOFF until it is mended.
"""

from enum import StrEnum, auto


class State(StrEnum):
    STARTING = auto()
    READY = auto()
    UNHEALTHY = auto()
    BACKOFF = auto()
    IDLE = auto()
    UPGRADING = auto()
    STOPPED = auto()


class Event(StrEnum):
    START = auto()  # By the operator, or because the configuration changed.
    STOP = auto()
    BOOTED = auto()
    IDLED = auto()  # An on-demand app holds its port and needs no worker now.
    CONNECTION = auto()
    PROBE_FAILED = auto()
    PROBE_PASSED = auto()
    FAILED = auto()  # The worker did not boot, died, hung or outgrew its memory.
    RETRY = auto()
    TAKEN_OVER = auto()  # An operation replaces the worker; the keeper waits.


_ANY_STATE = {
    Event.START: State.STARTING,
    Event.STOP: State.STOPPED,
    Event.TAKEN_OVER: State.UPGRADING,
}

TRANSITIONS: dict[State, dict[Event, State]] = {
    state: _ANY_STATE | own
    for state, own in {
        State.STARTING: {
            Event.BOOTED: State.READY,
            Event.IDLED: State.IDLE,
            Event.FAILED: State.BACKOFF,
        },
        State.READY: {
            Event.PROBE_FAILED: State.UNHEALTHY,
            Event.FAILED: State.BACKOFF,
            Event.IDLED: State.IDLE,
        },
        State.UNHEALTHY: {Event.PROBE_PASSED: State.READY, Event.FAILED: State.BACKOFF},
        State.BACKOFF: {Event.RETRY: State.STARTING},
        State.IDLE: {Event.CONNECTION: State.STARTING},
        State.UPGRADING: {Event.BOOTED: State.READY},
        State.STOPPED: {},
    }.items()
}

# `status` exits 1 when an app is in one of these.
TROUBLED = frozenset({State.UNHEALTHY, State.BACKOFF})


def after(state: State, event: Event) -> State:
    return TRANSITIONS[state][event]

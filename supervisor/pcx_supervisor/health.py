"""What a probe's answer means, with no I/O.

Load alone never fails a probe: queue lengths and refused requests are not looked at. Only
silence, an error, or one piece of code that has run for too long counts.
"""

from typing import Any

from pcx_supervisor.config.model import Health
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.lifecycle import Event, State

_STUCK_AFTER_TIMEOUTS = 6
# Code that holds the write connection stalls every write; other code only costs a thread.
_PATIENCE = {"writer": 1, "oldest": 4}


def diagnose(probe: dict[str, Any], policy: Health) -> str | None:
    """Why the answer counts as a failure, or None."""
    limit = policy.stuck_after or policy.timeout * _STUCK_AFTER_TIMEOUTS
    for key, factor in _PATIENCE.items():
        activity = probe.get(key)
        if activity and activity["seconds"] > limit * factor:
            doing = "held the write connection" if key == "writer" else "been running"
            return f"{activity['name']} has {doing} for {format_duration(activity['seconds'])}"
    return None


def judge(state: State, failures_in_a_row: int, policy: Health) -> Event | None:
    """The event that the latest probe amounts to, or None when nothing changes."""
    if failures_in_a_row >= policy.failures:
        return Event.FAILED
    return {
        (State.READY, True): Event.PROBE_FAILED,
        (State.UNHEALTHY, False): Event.PROBE_PASSED,
    }.get((state, failures_in_a_row > 0))

"""How long to wait before the next start: exponential, capped, jittered, and never for ever."""

import random

from pcx_supervisor.config.model import Backoff

# Any more doublings would only overflow.
_MAX_DOUBLINGS = 64


class RestartDelays:
    def __init__(self, chance: random.Random | None = None) -> None:
        self._chance = chance or random.Random()
        self._failures = 0

    def reset(self) -> None:
        self._failures = 0

    def next(self, policy: Backoff, *, uptime: float | None) -> float:
        """The delay after a failure. `uptime` is None when the worker never became ready."""
        if uptime is not None and uptime >= policy.reset_after:
            self.reset()
        self._failures += 1
        # Connections are queueing, so one crash of a worker that did serve costs no delay.
        if self._failures == 1 and uptime is not None:
            return 0
        doublings = min(max(self._failures - 2, 0), _MAX_DOUBLINGS)
        ceiling = min(policy.initial * 2.0**doublings, policy.max)
        return self._chance.uniform(ceiling / 2, ceiling)

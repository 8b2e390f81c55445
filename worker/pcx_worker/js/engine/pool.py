"""The pool of JavaScript runtimes in which handlers run."""

import threading
from collections.abc import Callable, Sequence

from pcx_worker.js.engine.vm import Handler, Vm

# As many as there are threads for writes, or a burst would make and drop runtimes.
MAX_IDLE = 17


class _Borrowed(threading.local):
    vm: Vm | None = None


class Pool:
    """Lends a runtime to a thread for its outermost handler. Nested handlers share it.

    The pool grows on demand, so a handler never waits for another to end. The binding resets
    QuickJS's stack limit at each call, which lets a runtime move between threads.
    """

    def __init__(self, create: Callable[[], Vm]) -> None:
        self._create = create
        self._idle: list[Vm] = []
        self._borrowed = _Borrowed()

    def run(
        self, name: str, handler: Handler, arguments: Sequence[object], time_factor: float = 1
    ) -> None:
        """Runs a handler, with `time_factor` times the processor time that a request gets."""
        if vm := self._borrowed.vm:
            vm.run_handler(name, handler, arguments, time_factor)
            return
        try:
            vm = self._idle.pop()
        except IndexError:
            vm = self._create()
        self._borrowed.vm = vm
        try:
            vm.run_handler(name, handler, arguments, time_factor)
        finally:
            self._borrowed.vm = None
            if vm.reusable and len(self._idle) < MAX_IDLE:
                self._idle.append(vm)
            elif not vm.kept:
                vm.close()

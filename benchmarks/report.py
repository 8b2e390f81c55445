"""One way for every benchmark to print a figure beside its target."""

import time
from collections.abc import Callable

import psutil


def processor_ms(pid: int, action: Callable[[], object]) -> float:
    """The processor time that a process and its children use during the action. Linux only."""
    process = psutil.Process(pid)

    def used() -> float:
        # This is the number of a process's own clock, which is finer than psutil's figures.
        clocks = ((~each.pid << 3) | 2 for each in (process, *process.children()))
        return sum(map(time.clock_gettime, clocks))

    before = used()
    action()
    return (used() - before) * 1000


def heading(title: str) -> None:
    print(f"\n{title}\n{'-' * len(title)}", flush=True)


def figure(
    name: str,
    value: float,
    unit: str = "x",
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    detail: str = "",
) -> None:
    """`detail` gives the measurements that a ratio was made from."""
    verdict = ""
    if at_most is not None:
        verdict = f"{'met' if value <= at_most else 'MISSED'} (at most {at_most:g})"
    if at_least is not None:
        verdict = f"{'met' if value >= at_least else 'MISSED'} (at least {at_least:g})"
    print(f"{name:<52} {value:>9.2f} {unit:<5} {verdict:<22} {detail}".rstrip(), flush=True)

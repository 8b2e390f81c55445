"""One way for every benchmark to print a figure beside its target."""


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

"""What a worker found out, put into lines for the operator."""

from collections.abc import Iterator, Mapping
from typing import Any

Facts = Mapping[str, str]


def migrations(names: list[str]) -> Iterator[str]:
    yield "Pending migrations:" if names else "Pending migrations: none"
    yield from (f"  {name}" for name in names)


def difference(title: str, before: Facts, after: Facts) -> Iterator[str]:
    lines = []
    for name in dict.fromkeys([*before, *after]):
        if name not in after:
            lines.append(f"  - {_fact(name, before[name])}")
        elif name not in before:
            lines.append(f"  + {_fact(name, after[name])}")
        elif before[name] != after[name]:
            lines.append(f"  ~ {name}: {before[name]} -> {after[name]}")
    yield f"{title}:" if lines else f"{title}: none"
    yield from lines


def losses(backup: str, comparison: Mapping[str, Any]) -> Iterator[str]:
    """What going back to a backup discards."""
    if problem := comparison.get("problem"):
        yield f"The current data cannot be compared with {backup}: {problem}"
    elif not comparison["changes"]:
        yield f"No record has changed since {backup}."
    else:
        yield f"This discards the changes made since {backup}:"
        for collection, counts in comparison["changes"].items():
            summary = ", ".join(f"{count} {verb}" for verb, count in counts.items() if count)
            yield f"  {collection}: {summary}"


def _fact(name: str, detail: str) -> str:
    return f"{name}: {detail}" if detail else name

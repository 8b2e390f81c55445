"""The `fields` query parameter, which cuts an answer down to the keys it names."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pcx_worker.records.query.paging import TRUE_WORDS, Page, refusal
from pcx_worker.values.wire import to_plain

_ITEM = re.compile(r"""((?:[^,('"`]|\([^()]*\))*)(?:,|\Z)""")
_EXCERPT = re.compile(r"\s*excerpt[( ]+0*([1-9][0-9]{0,17})(?:[, ]+(\w+))?[, )]*")


@dataclass(slots=True)
class _Choice:
    keys: dict[str, "_Choice"] = field(default_factory=dict)
    whole: bool = False
    modify: Callable[[str], str] | None = None


def pick_fields(data: object, spec: str) -> Any:
    """`data` as plain JSON values, with only the keys in `spec`. Of a page it cuts the items."""
    choice, plain = _parse(spec), to_plain(data)
    if not choice.keys:
        return plain
    if isinstance(data, Page):
        return {**plain, "items": _pick(plain["items"], choice)}
    return _pick(plain, choice)


def _parse(spec: str) -> _Choice:
    root, position = _Choice(), 0
    while position < len(spec):
        match = _ITEM.match(spec, position)
        if match is None:
            raise refusal("fields: unexpected quote or parenthesis")
        position = match.end()
        path, colon, modifier = match[1].strip().partition(":")
        if not path and not colon:
            continue
        choice = root
        for key in path.removesuffix(".").split("."):
            choice = choice.keys.setdefault(key, _Choice())
        choice.whole = True
        choice.modify = _modifier(modifier) if colon else None
    return root


def _modifier(text: str) -> Callable[[str], str]:
    from pcx_worker.records.query.excerpt import excerpt

    match = _EXCERPT.fullmatch(text)
    if match is None:
        raise refusal("fields: the only modifier is excerpt(length) or excerpt(length, true)")
    return lambda markup: excerpt(markup, int(match[1]), ellipsis=match[2] in TRUE_WORDS)


def _pick(value: Any, choice: _Choice) -> Any:
    if choice.whole:
        return choice.modify(value) if choice.modify and isinstance(value, str) else value
    if isinstance(value, list):
        return [_pick(item, choice) if isinstance(item, dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    others = choice.keys.get("*")
    others = others if others and others.whole else None
    return {
        key: _pick(item, chosen)
        for key, item in value.items()
        if (chosen := choice.keys.get(key, others))
    }

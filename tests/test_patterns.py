"""The source's regular expressions, which must match alike on every supported Python."""

import re

import pytest

from support.worker import ROOT

_POSSESSIVE_GROUP = re.compile(r"(?<!\()\)(?:[*+?]|\{[0-9,]+\})\+")
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]])*\]")


def repeats_a_plain_group_possessively(line):
    line = _ESCAPE_OR_CLASS.sub("x", line)
    opened = []
    for place, character in enumerate(line):
        if character == "(":
            opened.append(place)
        elif character == ")":
            is_atomic = bool(opened) and line.startswith("(?>", opened.pop())
            if _POSSESSIVE_GROUP.match(line, place) and not is_atomic:
                return True
    return False


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("(?:ab?c)*+", True), ("(?>(a|b)++)", True), ("(?>a(b)?c)*+", False), ("[a)*+]", False)],
)
def test_the_scan_tells_plain_groups_from_atomic_ones(pattern, found):
    assert repeats_a_plain_group_possessively(pattern) == found


def test_a_possessive_repeat_is_of_an_atomic_group():
    """Before 3.11.5, as on Debian 12, `(?:ab?c)*+` matches "a". `(?>ab?c)*+` does not."""
    assert [
        f"{path.relative_to(ROOT)}:{number}"
        for folder in ("worker", "supervisor", "client", "apps")
        for path in (ROOT / folder).rglob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if _POSSESSIVE_GROUP.search(line) and repeats_a_plain_group_possessively(line)
    ] == []

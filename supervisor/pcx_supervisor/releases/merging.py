"""Merges two sets of edits of one text, line by line."""

from difflib import SequenceMatcher
from typing import NamedTuple


class _Edit(NamedTuple):
    """The lines that replace those of the base from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[str, ...]


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Returns the text with both sides' edits, or None if they overlap or touch."""
    lines = base.splitlines(keepends=True)
    merged: list[str] = []
    done = None
    for edit in sorted(_edits(lines, ours) | _edits(lines, theirs)):
        if done is not None and edit.start <= done:
            return None
        merged += [*lines[done or 0 : edit.start], *edit.lines]
        done = edit.end
    return "".join([*merged, *lines[done or 0 :]])


def _edits(base: list[str], text: str) -> set[_Edit]:
    lines = text.splitlines(keepends=True)
    steps = SequenceMatcher(None, base, lines, autojunk=False).get_opcodes()
    return {
        _Edit(start, end, tuple(lines[first:last]))
        for kind, start, end, first, last in steps
        if kind != "equal"
    }

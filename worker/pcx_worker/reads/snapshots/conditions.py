"""Finds the structure of a SQL condition from its tokens."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

Tokens = Sequence[re.Match[str]]


def top_level(tokens: Tokens) -> Iterator[int]:
    """The positions of the tokens outside all parentheses, and of the outermost parentheses."""
    depth = 0
    for position, token in enumerate(tokens):
        depth -= token[0] == ")"
        if not depth:
            yield position
        depth += token[0] == "("


def is_enclosed(tokens: Tokens) -> bool:
    return tokens[0][0] == "(" and list(top_level(tokens)) == [0, len(tokens) - 1]


def names_a_table(tokens: Tokens) -> bool:
    """Whether it has `x IN table`, the one way to read a table without a subquery."""
    return any(
        token[0].lower() == "in" and following[0] != "(" for token, following in pairwise(tokens)
    )


def split(tokens: Tokens, operator: str) -> list[Tokens]:
    """The operands of a top-level `and` or `or`."""
    parts, start, open_betweens = [], 0, 0
    for position in top_level(tokens):
        word = tokens[position][0].lower()
        if word == "case":
            # A column can be called `end`, so there is no telling where the CASE stops.
            return [tokens]
        if word == "between":
            open_betweens += 1
        elif word == "and" and open_betweens:
            open_betweens -= 1
        elif word == operator and not open_betweens:
            parts.append(tokens[start:position])
            start = position + 1
    return [*parts, tokens[start:]]

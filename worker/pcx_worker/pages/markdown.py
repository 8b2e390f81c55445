"""Parses Markdown into tokens, from which the built-in page builds elements.

No HTML is made or passed on: a tag in the text stays text. Beyond CommonMark there are tables,
strikethrough, bare addresses, `[[slug|label]]` links and `[^1]` citation markers.
"""

import re
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from pcx_worker import memory

MAX_TOKENS = 100_000
# The parser makes more tokens than the page gets.
_MAX_PARSER_TOKENS = 2 * MAX_TOKENS
_TOKENS_A_CELL = 3
_BYTES_A_TOKEN = 700
_PAGE_LINK = re.compile(r"\[\[([^\[\]|\n]{1,200})(?:\|([^\[\]\n]{0,500}))?\]\]")
_CITATION = re.compile(r"\[\^(\d{1,9})\]")
_NESTING = {1: "open", -1: "close"}

PageToken = dict[str, Any]


class _TooCostly(Exception):
    """The request has used its processor time, or a text makes too many tokens."""


class _Meter:
    """Counts the parser's tokens for one text as they are made, and reserves memory for them."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._tokens = 0
        self._lengths: dict[int, int] = {}

    def look_at(self, tokens: list[Token]) -> None:
        self.add(len(tokens) - self._lengths.get(id(tokens), 0))
        self._lengths[id(tokens)] = len(tokens)

    def add(self, count: int) -> None:
        self._tokens += count
        if self._tokens > _MAX_PARSER_TOKENS or time.thread_time() > self._deadline:
            raise _TooCostly
        memory.reserve(count * _BYTES_A_TOKEN)


def parse_all(texts: Iterable[str], seconds: float) -> list[list[PageToken]]:
    """Return each text's tokens. A text that passes the time or the size is one `plain` token."""
    parser, documents, room = _parser(), [], MAX_TOKENS
    deadline = time.thread_time() + seconds
    for text in texts:
        meter = _Meter(deadline)
        try:
            # No rule runs within a table's row, so its cells are counted beforehand.
            meter.add(_TOKENS_A_CELL * max(line.count("|") for line in text.split("\n")))
            tokens = list(_flatten(parser.parse(text, {"meter": meter})))
        except (_TooCostly, memory.ShortOfMemory):
            tokens = None
        if tokens is None or len(tokens) > room:
            tokens = [{"type": "plain", "text": text}]
        room -= len(tokens)
        documents.append(tokens)
    return documents


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "linkify": True})
    parser.enable(["table", "strikethrough", "linkify"])
    # The inline rule links addresses that have a scheme. This one would pass the meter by.
    parser.core.ruler.disable("linkify")
    # A table asks the rules that can end a quotation about each of its rows.
    parser.block.ruler.before("table", "meter", _check_meter, {"alt": ["blockquote"]})
    parser.inline.ruler.before("text", "meter", _check_meter)
    parser.inline.ruler.before("link", "reference_mark", _read_mark)
    return parser


def _check_meter(state: StateBlock | StateInline, *_: object) -> bool:
    state.env["meter"].look_at(state.tokens)
    return False


def _read_mark(state: StateInline, silent: bool) -> bool:
    """Read a link to a page, or a citation marker."""
    if found := _PAGE_LINK.match(state.src, state.pos, state.posMax):
        kind, label = "page_link", found[2] or ""
    elif found := _CITATION.match(state.src, state.pos, state.posMax):
        kind, label = "citation", ""
    else:
        return False
    if not silent:
        token = state.push(kind, "", 0)
        token.content, token.attrs = found[0], {"target": found[1].strip(), "label": label.strip()}
    state.pos = found.end()
    return True


def _flatten(tokens: Iterable[Token]) -> Iterator[PageToken]:
    for token in tokens:
        if token.type == "inline":
            yield from _flatten(token.children or ())
        elif not token.hidden:
            parts = {"tag": token.tag, "text": token.content, "attrs": token.attrs}
            kind = _NESTING.get(token.nesting, token.type)
            yield {"type": kind} | {name: part for name, part in parts.items() if part}

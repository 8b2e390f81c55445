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

MAX_TOKENS = 100_000
_PAGE_LINK = re.compile(r"\[\[([^\[\]|\n]{1,200})(?:\|([^\[\]\n]{0,500}))?\]\]")
_CITATION = re.compile(r"\[\^(\d{1,9})\]")
_NESTING = {1: "open", -1: "close"}

PageToken = dict[str, Any]


class _OutOfTime(Exception):
    """The request has used its processor time."""


def parse_all(texts: Iterable[str], seconds: float) -> list[list[PageToken]]:
    """Return each text's tokens. A text that passes the time or the size is one `plain` token."""
    parser, documents, room = _parser(), [], MAX_TOKENS
    deadline = time.thread_time() + seconds
    for text in texts:
        try:
            tokens = list(_flatten(parser.parse(text, {"deadline": deadline})))
        except _OutOfTime:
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
    # The inline rule links addresses that have a scheme. This one would check no deadline.
    parser.core.ruler.disable("linkify")
    parser.block.ruler.before("table", "deadline", _check_deadline)
    parser.inline.ruler.before("text", "deadline", _check_deadline)
    parser.inline.ruler.before("link", "reference_mark", _read_mark)
    return parser


def _check_deadline(state: StateBlock | StateInline, *_: object) -> bool:
    if time.thread_time() > state.env["deadline"]:
        raise _OutOfTime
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

"""The `:excerpt` modifier: the start of an HTML value, as plain text."""

import html
import re
from collections.abc import Iterator

_SPACES = re.compile(r"[ \t\n\f\r]+")
_INLINE = frozenset({
    "a", "abbr", "acronym", "b", "bdo", "big", "br", "cite", "code", "em", "i", "label", "q",
    "small", "span", "strike", "strong", "sub", "sup", "time",
})  # fmt: skip
_SKIPPED_WITH_CONTENT = frozenset({
    "applet", "button", "dialog", "form", "head", "iframe", "object", "option", "picture", "select",
    "svg", "template", "textarea", "title",
})  # fmt: skip
_SKIPPED_ALONE = frozenset({"embed", "img", "input"})
# One pass, and no alternative can fail after it has read far. Python's own HTML parser takes
# quadratic time on tags that never close: a second for 9 KB of them.
_TOKEN = re.compile(
    r"""<!--.*?(?:-->|\Z)
    |<(?P<raw>script|style)(?=[\s/>]).*?(?:</(?P=raw)[^>]*+>?|\Z)
    |<(?P<closing>/?)(?P<tag>[a-z][^\s/>]*+)(?>=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+>?
    |<[!?/][^>]*+>?
    |(?P<text>[^<]+|<)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE | re.ASCII,
)
# `int` refuses thousands of digits. Like `&#0`, they stand for no character.
_OVERLONG_REFERENCE = re.compile(r"&#[0-9]{100,}")


def excerpt(markup: str, length: int, *, ellipsis: bool) -> str:
    pieces: list[str] = []
    letters = 0
    for piece in _texts(markup):
        pieces.append(piece)
        letters += len(piece.strip())
        if letters > length:
            break
    text = _SPACES.sub(" ", "".join(pieces)).strip()
    if len(text) <= length:
        return text
    return text[:length].strip() + ("..." if ellipsis else "")


def _texts(markup: str) -> Iterator[str]:
    """The text that a reader would see, with a space at the edge of each block."""
    skipped, depth = "", 0
    for token in _TOKEN.finditer(markup):
        tag = (token["tag"] or "").lower()
        if tag in _SKIPPED_WITH_CONTENT:
            if (not depth or tag == skipped) and not token[0].endswith("/>"):
                skipped, depth = tag, max(depth + (-1 if token["closing"] else 1), 0)
        elif depth:
            continue
        elif text := token["text"]:
            yield _SPACES.sub(" ", html.unescape(_OVERLONG_REFERENCE.sub("&#0", text)))
        elif tag and tag not in _INLINE and tag not in _SKIPPED_ALONE:
            yield " "

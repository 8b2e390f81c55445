"""Splits SQL text into tokens as SQLite does, and removes the values from it.

This is a regular expression and not sqlglot because every worker, every SQL runner and every
logged query needs it. sqlglot takes longer to import than a runner takes to start.
"""

import re
import string
from collections.abc import Iterator
from functools import lru_cache

# To SQLite a byte order mark is a space where a token could start, and a letter inside a name.
_TOKEN = re.compile(
    r"""(?![xX]'|\d|(?<![:@\#])\ufeff)(?>[\w$]++|[^\x00-\x7f])++
    |(?P<blank>(?>[\s\ufeff]++|--[^\n]*|/\*.*?\*/)++)
    |(?P<quoted>'(?>[^']|'')*+'|"(?>[^"]|"")*+"|`(?>[^`]|``)*+`|\[[^\]]*\])
    |(?P<unclosed>(?:['"`\[]|/\*).*)
    |(?P<constant>[xX]'[^']*'|\.?\d(?>[eE][-+]\d|[\w$.]|[^\x00-\x7f])*+)
    |.""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SIGNS = frozenset(string.punctuation)


def tokenize(sql: str, start: int = 0) -> Iterator[re.Match[str]]:
    """The tokens, which together cover all of the text. `lastgroup` gives the kind of each.

    The kinds are `blank` (spaces and comments), `quoted` (text or a name), `constant` (a number or
    a blob), `unclosed` (all that follows an open quote or comment), and None for a word or a sign.
    """
    return _TOKEN.finditer(sql, start)


@lru_cache(maxsize=128)
def redact(
    sql: str, only_words: frozenset[str] | None = None, *, keep_double_quoted: bool = False
) -> str:
    """The text with `?` for every literal, and without comments. It need not be valid SQL.

    In a statement that SQLite refused, any word may be a value that was badly quoted, as in
    `= 'Ann O'Brien'`. For such a statement give the `only_words` to keep, in lower case.
    """
    kept: list[str] = []
    for token in tokenize(sql):
        text, kind = token[0], token.lastgroup
        if kind == "blank":
            text = " "
        elif kind == "unclosed":
            text = "" if kept[-1:] == ["?"] else "?"
        elif (
            kind == "constant"
            or text[0] == "'"
            or (text[0] == '"' and not keep_double_quoted)
            or (only_words is not None and text not in _SIGNS and text.lower() not in only_words)
        ):
            text = "?"
        kept.append(text)
    return "".join(kept).strip()

"""The languages inside HTML: URLs, scripts and styles.

Each reads a template's own text to know where it stands, and escapes a value for that place.
"""

import re
from typing import Any
from urllib.parse import quote

from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import names
from pcx_worker.js.template.values import MISSING, UrlPart, as_json, shown

REFUSED = "ZgotmplZ"
"""What Go prints in place of a value that would be unsafe."""

_JSON_ESCAPES = {ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&\u2028\u2029"}
_STRING_ESCAPES = (
    _JSON_ESCAPES
    | {code: f"\\u{code:04x}" for code in (*range(32), *b"\"'`+")}
    | str.maketrans({"\t": r"\t", "\n": r"\n", "\f": r"\f", "\r": r"\r", "/": r"\/", "\\": r"\\"})
)
_BACKTICK_ESCAPES = _STRING_ESCAPES | {code: f"\\u{code:04x}" for code in b"${}"}
_SCRIPT_TOKEN = re.compile(r"[\w$]+|\+\+|--|.", re.DOTALL)
_BEFORE_PATTERN = names(
    "break case continue delete do else finally in instanceof return throw try typeof void"
)
_LINE_END = re.compile("[\n\r\u2028\u2029]")
_UNSAFE_STYLE = re.compile(r"""[\0"'()/;@\[\\\]`{}<>]|--""")


def text_of(value: Any) -> str:
    return "" if value is MISSING else shown(value)


class Plain:
    """Text in no other language."""

    def read(self, text: str) -> str:
        """Moves past a template's own text, and returns it without comments."""
        return text

    def escape(self, value: Any) -> str:
        return text_of(value)


class Url(Plain):
    def __init__(self) -> None:
        self._seen = ""

    def read(self, text: str) -> str:
        self._seen += text.strip()
        return text

    def escape(self, value: Any) -> str:
        text = text_of(value)
        scheme = re.match(r"([^:/]*):", text)
        if not self._seen and scheme and scheme[1].lower() not in ("http", "https", "mailto"):
            return f"#{REFUSED}"
        if isinstance(value, UrlPart):
            return text
        in_query = "?" in self._seen or "#" in self._seen
        unsafe = r"[^\w.~-]" if in_query else r"%(?![\da-fA-F]{2})|[^\w.~!#$&*+,/:;=?@\[\]%-]"
        return re.sub(unsafe, lambda found: quote(found[0], "").lower(), text, flags=re.ASCII)


class Script(Plain):
    def __init__(self) -> None:
        self._inside = ""
        """What opened the string, pattern or comment that the text is in."""
        self._slash_divides = False
        self._braces: list[str] = []

    def read(self, text: str) -> str:
        kept, position = [], 0
        while position < len(text):
            if self._inside in ("//", "/*"):
                position, blank = self._skip_comment(text, position)
                kept.append(blank)
            elif not self._inside and text.startswith(("//", "/*"), position):
                self._inside, position = text[position : position + 2], position + 2
            else:
                step = self._literal if self._inside else self._code
                kept.append(word := step(text, position))
                position += len(word)
        return "".join(kept)

    def escape(self, value: Any) -> str:
        if self._inside in ("//", "/*"):
            return ""
        if self._inside in ("/", "["):
            raise UnsupportedError("a template's value in a script's regular expression")
        if self._inside:
            escapes = _BACKTICK_ESCAPES if self._inside == "`" else _STRING_ESCAPES
            return text_of(value).translate(escapes)
        self._slash_divides = True
        text = as_json(value).translate(_JSON_ESCAPES)
        return f" {text} " if text[-1].isalnum() else text

    def _skip_comment(self, text: str, start: int) -> tuple[int, str]:
        if self._inside == "//":
            found = _LINE_END.search(text, start)
            self._inside = "" if found else "//"
            return found.start() if found else len(text), ""
        comment, end, _ = text[start:].partition("*/")
        self._inside = "" if end else "/*"
        return start + len(comment + end), "\n" if _LINE_END.search(comment) else " "

    def _literal(self, text: str, position: int) -> str:
        pair, inside = text[position : position + 2], self._inside
        if pair[0] == "\\":
            return pair
        if inside == "`" and pair == "${":
            self._braces.append(pair)
            self._inside, self._slash_divides = "", False
            return pair
        if (inside, pair[0]) in (("/", "["), ("[", "]")):
            self._inside = "[" if inside == "/" else "/"
        elif pair[0] == inside != "[":
            self._inside, self._slash_divides = "", True
        return pair[0]

    def _code(self, text: str, position: int) -> str:
        word = next(_SCRIPT_TOKEN.finditer(text, position))[0]
        if word in ('"', "'", "`") or (word == "/" and not self._slash_divides):
            self._inside = word
        elif word == "{":
            self._braces.append(word)
        elif word == "}" and self._braces and self._braces.pop() == "${":
            self._inside = "`"
        if not word.isspace():
            ends_value = bool(re.match(r"[\w$)\]]|\+\+|--", word))
            self._slash_divides = ends_value and word not in _BEFORE_PATTERN
        return word


class Style(Plain):
    def __init__(self) -> None:
        self._closer = ""
        """What ends the string, URL or comment that the text is in."""
        self._url: Url | None = None

    def read(self, text: str) -> str:
        kept = []
        while text:
            if self._closer == "*/":
                _, end, text = text.partition("*/")
                self._closer = "" if end else "*/"
                kept.append(" ")
                continue
            found = re.match(r"""\\.|url\(\s*["']?|/\*|.""", text, re.DOTALL | re.IGNORECASE)
            word = found[0] if found and (not self._closer or text[0] == "\\") else text[0]
            text = text[len(word) :]
            self._step(word)
            kept.append("" if self._closer == "*/" else word)
        return "".join(kept)

    def escape(self, value: Any) -> str:
        if self._url:
            return self._url.escape(value)
        if self._closer == "*/":
            return ""
        if self._closer:
            raise UnsupportedError("a template's value in a style's string")
        text = text_of(value)
        letters = re.sub(r"[^a-z\d]", "", text.lower())
        is_unsafe = _UNSAFE_STYLE.search(text) or re.search("expression|mozbinding", letters)
        return REFUSED if is_unsafe else text

    def _step(self, word: str) -> None:
        if word == self._closer:
            self._closer, self._url = "", None
        elif self._url:
            self._url.read(word)
        elif self._closer:
            return
        elif word.lower().startswith("url("):
            self._closer, self._url = word[-1] if word[-1] in "\"'" else ")", Url()
        elif word in ('"', "'", "/*"):
            self._closer = "*/" if word == "/*" else word

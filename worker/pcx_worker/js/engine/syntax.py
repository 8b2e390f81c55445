"""Separates a script's code from its comments and literal text."""

import re

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)
      | (?P<text>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
      | (?P<space>\s+) | [\w$]+ | .""",
    re.DOTALL | re.VERBOSE,
)
# From a backtick, or the brace that ends a substitution, to the next backtick or substitution.
_TEMPLATE_PART = re.compile(r".(?:\\.|\$(?!\{)|[^`\\$])*(?P<end>`|\$\{|\\?\Z)", re.DOTALL)
_PATTERN = re.compile(r"/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\[\\\n])+/")
# After anything else, a slash divides.
_BEFORE_PATTERN = frozenset([*"(,=:[!&|?{};+-*%<>~^", "return", "typeof", "case", "else"])


def code_only(script: str) -> str:
    """`script` with spaces in place of comments, strings and patterns. Lines stay in place."""
    parts, position, previous = [], 0, ";"
    braces: list[str] = []
    while token := _TOKEN.match(script, position):
        word, kind = token[0], token.lastgroup
        closed = braces.pop() if word == "}" and braces else ""
        if (word == "`" or closed == "${") and (part := _TEMPLATE_PART.match(script, position)):
            word, kind, previous = part[0], "template", "`"
            if part["end"] == "${":
                braces.append("${")
                previous = "{"
        elif word == "/" and previous in _BEFORE_PATTERN:
            if pattern := _PATTERN.match(script, position):
                word, kind, previous = pattern[0], "pattern", "/"
        elif kind not in ("comment", "space"):
            previous = word
            if word == "{":
                braces.append(word)
        parts.append(re.sub(r"[^\n]", " ", word) if kind else word)
        position += len(word)
    return "".join(parts)

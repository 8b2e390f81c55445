"""Separates a script's code from its comments and literal text, and finds its free names."""

import re
from collections.abc import Iterator

from pcx_worker.js.engine.host import names

_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)
      | (?P<text>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
      | (?P<space>\s+) | [\w$]+ | .""",
    re.DOTALL | re.VERBOSE,
)
# From a backtick, or the brace that ends a substitution, to the next backtick or substitution.
_TEMPLATE_PART = re.compile(r".(?:\\.|\$(?!\{)|[^`\\$])*(?P<end>`|\$\{|\\?\Z)", re.DOTALL)
_PATTERN = re.compile(r"/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\[\\\n])+/[a-z]*")
# After anything else, a slash divides.
_BEFORE_PATTERN = frozenset([*"(,=:[!&|?{};+-*%<>~^", "return", "typeof", "case", "else"])

_CODE_TOKEN = re.compile(r"[\w$]+|=>|\.\.\.|\?\.(?!\d)|\S")
_NAME = re.compile(r"(?!\d)[\w$]+")
_DECLARERS = frozenset({"var", "let", "const", "function", "class"})
_CONDITIONS = frozenset({"if", "for", "while", "switch", "with"})
_MODIFIERS = frozenset({"get", "set", "static"})
_KEYWORDS = names(
    "arguments async await break case catch class const continue debugger default delete do else "
    "extends false finally for function if in instanceof let new null of return super switch this "
    "throw true try typeof var void while with yield"
)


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


def free_names(code: str) -> Iterator[tuple[int, str]]:
    """The position and name of each variable that `code` uses and declares nowhere.

    `code` comes from `code_only`. Scopes are not told apart, and what may declare a name counts as
    declaring it, so a name is missed sooner than it is wrongly reported.
    """
    tokens = list(_CODE_TOKEN.finditer(code))
    words = ["", *(token[0] for token in tokens), "", ""]
    declared = _KEYWORDS | _declared(words)
    for index, token in enumerate(tokens, 1):
        before, word, after = words[index - 1 : index + 2]
        is_member = before in (".", "?.", "#") or (after == ":" and before not in ("?", "case"))
        is_modifier = word in _MODIFIERS and _NAME.fullmatch(after)
        if _NAME.fullmatch(word) and not (word in declared or is_member or is_modifier):
            yield token.start(), word


def _declared(words: list[str]) -> set[str]:
    found: set[str] = set()
    # Of each open bracket: its position, and whether a list of variables is running inside it.
    opened, listing = [0], [False]
    for index, word in enumerate(words[1:-1], 1):
        before, after = words[index - 1], words[index + 1]
        if word in ("(", "[", "{"):
            opened.append(index)
            listing.append(False)
        elif word in (")", "]", "}") and len(opened) > 1:
            start = opened.pop()
            listing.pop()
            head = words[start - 1]
            if word == ")" and (after == "=>" or (after == "{" and head not in _CONDITIONS)):
                found.update(words[start - 1 if after == "{" else start : index])
            elif word != ")" and (head in _DECLARERS or (head == "," and listing[-1])):
                found.update(words[start:index])
        elif word in ("var", "let", "const", ";"):
            listing[-1] = word != ";"
        elif before in _DECLARERS or after == "=>" or (before == "," and listing[-1]):
            found.add(word)
    return found

"""The filter language's grammar, and the builder that turns its matches into a tree."""

import re
from typing import Literal, cast

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from pcx_worker.records.filters.syntax import (
    MAX_COMPARISONS,
    MAX_DEPTH,
    Call,
    Comparison,
    Expression,
    FilterError,
    Junction,
    Name,
    Placeholder,
    Term,
    Value,
)

GRAMMAR = r"""
?sequence: condition (JOIN condition | group)*
?condition: comparison | group
?group: "(" sequence ")"
comparison: term OPERATOR term

?term: atom | call
call: FUNCTION (atom ("," atom)* ","?)? ")"
?atom: NAME -> name | TEXT -> text | NUMBER -> number | PLACEHOLDER -> placeholder

JOIN: "&&" | "||"
// A whole run of signs is one token, so that `==` is reported as an unknown operator.
OPERATOR: /[=?!<>~]+/
FUNCTION.2: /[A-Za-z@_#][A-Za-z0-9_.:]*\(/
NAME: /[A-Za-z@_#]([A-Za-z0-9_.:]*[A-Za-z0-9_])?/
TEXT: /"([^"\\\0]|\\[^\0])*"/ | /'([^'\\\0]|\\[^\0])*'/
NUMBER: /-?[0-9]+(\.[0-9]+)?/ | /-\.[0-9]+/
PLACEHOLDER: /\{:[A-Za-z0-9_]+\}/

%ignore /[ \t\n]+/
%ignore /\/\/[^\n]*/
"""

_OPERATORS = frozenset({"=", "!=", "~", "!~", "<", "<=", ">", ">="})
_KEYWORDS = {"null": None, "true": True, "false": False}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ESCAPE = re.compile(r"""\\([nrt\\'"])""")


def _junction(operator: Literal["AND", "OR"], parts: tuple[Expression, ...]) -> Expression:
    if len(parts) == 1:
        return parts[0]
    depth = 1 + max(part.depth if isinstance(part, Junction) else 0 for part in parts)
    comparisons = sum(part.comparisons if isinstance(part, Junction) else 1 for part in parts)
    if depth > MAX_DEPTH:
        raise FilterError(f"groups are nested more than {MAX_DEPTH} deep")
    if comparisons > MAX_COMPARISONS:
        raise FilterError(f"more than {MAX_COMPARISONS} comparisons")
    return Junction(operator, parts, depth, comparisons)


@v_args(inline=True)
class _Builder(Transformer[Token, Expression]):
    def sequence(self, *parts: Expression | Token) -> Expression:
        """Joins conditions. A group with no operator before it takes the last one, or `&&`."""
        choices: list[list[Expression]] = [[]]
        join = "&&"
        for part in parts:
            if isinstance(part, Token):
                join = part.value
            elif join == "||":
                choices.append([part])
            else:
                choices[-1].append(part)
        return _junction("OR", tuple(_junction("AND", tuple(each)) for each in choices))

    def comparison(self, left: Term, sign: Token, right: Term) -> Comparison:
        operator = sign.value.removeprefix("?")
        if operator not in _OPERATORS:
            raise FilterError(f'invalid sign operator "{sign}"')
        return Comparison(left, operator, right, any_of=sign.startswith("?"))

    def call(self, function: Token, *arguments: Value | Name | Placeholder) -> Call:
        return Call(function[:-1], arguments)

    def name(self, token: Token) -> Name | Value:
        word = token.lower()
        return Value(_KEYWORDS[word]) if word in _KEYWORDS else Name(token.value)

    def text(self, token: Token) -> Value:
        # Any other backslash stays, which lets `\%` and `\_` through to LIKE.
        return Value(_ESCAPE.sub(lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1]))

    def number(self, token: Token) -> Value:
        return Value(float(token))

    def placeholder(self, token: Token) -> Placeholder:
        return Placeholder(token[2:-1])


# LALR with an inline builder never recurses, however deep the parentheses go.
_PARSER = Lark(GRAMMAR, start="sequence", parser="lalr", lexer="basic", transformer=_Builder())


def parse(text: str) -> Expression:
    try:
        return cast(Expression, _PARSER.parse(text))
    except UnexpectedCharacters as error:
        what = "unclosed quote" if error.char in "'\"" else f"unexpected character {error.char!r}"
        raise FilterError(f"{what} at line {error.line}, column {error.column}") from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise FilterError("invalid or incomplete filter expression") from None
        raise FilterError(
            f"unexpected {error.token.value[:40]!r} at line {error.line}, column {error.column}"
        ) from None

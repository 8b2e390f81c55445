"""Parses a Go template into trees: its own, and one for each `define` and `block`."""

import ast
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from pcx_worker.errors import OperationError

_QUOTED = r""""(?:\\.|[^"\\\n])*"|`[^`]*`"""
_ACTION = re.compile(
    rf"\{{\{{(?P<left>-\s)?(?:/\*.*?\*/|(?P<code>(?:{_QUOTED}|[^\"`])*?))(?P<right>\s-)?\}}\}}",
    re.DOTALL,
)
_TOKEN = re.compile(
    rf"{_QUOTED}|[-+]?\.?\d(?:[eE][-+]|[\w.])*|(?:\$\w*|\))(?:\.\w+)*|(?:\.\w+)+|\w+|:=|\S"
)
_CONSTANTS = {"true": True, "false": False, "nil": None}
_SPACE = " \t\r\n"


class TemplateError(OperationError):
    """A template is malformed, or does not fit its data."""


@dataclass(frozen=True, slots=True)
class Constant:
    value: object


@dataclass(frozen=True, slots=True)
class Call:
    function: str


@dataclass(frozen=True, slots=True)
class Access:
    """Fields of the dot (`.`), of a variable (`$name`) or of a pipeline in parentheses."""

    start: "str | Pipeline"
    fields: list[str]


Operand = Constant | Call | Access


@dataclass(slots=True)
class Pipeline:
    commands: list[list[Operand]]
    variables: list[str]
    declares: bool


@dataclass(slots=True)
class Action:
    keyword: str
    """`if`, `with`, `range`, `template`, `break` or `continue`. Empty if it prints its value."""
    where: str
    pipeline: Pipeline | None = None
    template: str = ""
    body: "list[Node]" = field(default_factory=list)
    otherwise: "list[Node]" = field(default_factory=list)


Node = str | Action
Trees = dict[str, list[Node]]
_Words = deque[str]


def parse(name: str, text: str, trees: Trees) -> None:
    """Adds the templates of `text` to `trees`. A blank one does not replace one that is there."""
    parser = _Parser(name, text, trees)
    try:
        nodes, end = parser.nodes()
        if end:
            raise ValueError(f"unexpected {{{{{end[0]}}}}}")
    except (ValueError, SyntaxError, RecursionError) as error:
        raise TemplateError(f"template: {parser.where}: {error}") from None
    parser.define(name, nodes)


class _Parser:
    def __init__(self, name: str, text: str, trees: Trees) -> None:
        self.where = name
        self._trees = trees
        self._pieces = self._split(name, text)
        self._loops = 0

    def nodes(self) -> tuple[list[Node], _Words]:
        """Reads up to an `end` or an `else`, whose words it also returns, or to the text's end."""
        nodes: list[Node] = []
        for piece in self._pieces:
            if isinstance(piece, str):
                nodes.append(piece)
            elif piece and piece[0] in ("end", "else"):
                return nodes, piece
            elif action := self._action(piece):
                nodes.append(action)
        return nodes, deque()

    def define(self, name: str, nodes: list[Node]) -> None:
        is_blank = all(isinstance(node, str) and not node.strip() for node in nodes)
        if not (is_blank and name in self._trees):
            self._trees[name] = nodes

    def _split(self, name: str, text: str) -> Iterator[str | _Words]:
        position, line, trims = 0, 1, False
        while True:
            start = text.find("{{", position)
            literal = text[position : start if start >= 0 else None]
            line += literal.count("\n")
            self.where = f"{name}:{line}"
            literal = literal.lstrip(_SPACE) if trims else literal
            if start < 0:
                yield literal
                return
            if not (found := _ACTION.match(text, start)):
                raise ValueError("unclosed action")
            yield literal.rstrip(_SPACE) if found["left"] else literal
            if found["code"] is not None:
                yield deque(_TOKEN.findall(found["code"]))
            position, line, trims = found.end(), line + found[0].count("\n"), bool(found["right"])

    def _action(self, words: _Words) -> Action | None:
        keyword = words[0] if words else ""
        if keyword in ("if", "with", "range"):
            return self._branch(words)
        if keyword in ("break", "continue"):
            if not self._loops:
                raise ValueError(f"{{{{{keyword}}}}} outside {{{{range}}}}")
            return Action(keyword, self.where)
        if keyword not in ("define", "block", "template"):
            return Action("", self.where, _whole_pipeline(words))
        words.popleft()
        if not words or words[0][0] not in '"`':
            raise ValueError(f"{keyword} needs a name in quotes")
        name = str(_literal(words.popleft()))
        call = Action("template", self.where, _whole_pipeline(words) if words else None, name)
        if keyword != "template":
            loops, self._loops = self._loops, 0
            self.define(name, self._nodes_to_end())
            self._loops = loops
        return None if keyword == "define" else call

    def _branch(self, words: _Words) -> Action:
        action = Action(words.popleft(), self.where, _whole_pipeline(words))
        self._loops += action.keyword == "range"
        action.body, end = self.nodes()
        self._loops -= action.keyword == "range"
        if not end:
            raise ValueError("unexpected EOF")
        if end.popleft() == "else":
            if end and end[0] not in ("if", "with"):
                raise ValueError(f'unexpected "{end[0]}" in else')
            action.otherwise = [self._branch(end)] if end else self._nodes_to_end()
        return action

    def _nodes_to_end(self) -> list[Node]:
        nodes, end = self.nodes()
        if list(end) != ["end"]:
            raise ValueError(f"unexpected {{{{{' '.join(end)}}}}}" if end else "unexpected EOF")
        return nodes


def _whole_pipeline(words: _Words) -> Pipeline:
    pipeline = _pipeline(words)
    if words:
        raise ValueError("unexpected right paren")
    return pipeline


def _pipeline(words: _Words) -> Pipeline:
    pipeline = Pipeline([[]], [], declares=False)
    sign = 3 if len(words) > 1 and words[1] == "," else 1
    if len(words) > sign and words[0][0] == "$" and words[sign] in (":=", "="):
        head = [words.popleft() for _ in range(sign + 1)]
        pipeline.variables, pipeline.declares = head[::2], head[-1] == ":="
    while words and words[0][0] != ")":
        if words[0] == "|":
            words.popleft()
            pipeline.commands.append([])
        else:
            pipeline.commands[-1].append(_operand(words))
    if not all(pipeline.commands):
        raise ValueError("missing value for command")
    return pipeline


def _operand(words: _Words) -> Operand:
    word = words.popleft()
    if word == "(":
        inner = _pipeline(words)
        if not words:
            raise ValueError("unclosed left paren")
        return Access(inner, words.popleft().split(".")[1:])
    if word in _CONSTANTS:
        return Constant(_CONSTANTS[word])
    if word.isidentifier():
        return Call(word)
    if re.match(r"\$|\.(?!\d)", word):
        start, *fields = word.split(".")
        return Access(start or ".", [name for name in fields if name])
    return Constant(_literal(word))


def _literal(word: str) -> object:
    if word[0] == "`":
        return word[1:-1]
    if not re.fullmatch(r'"(?:\\[abfnrtv\\"xuU0-7]|[^\\])*"|[-+]?\.?\d.*', word):
        raise ValueError(f"unexpected {word!r} in command")
    return ast.literal_eval(word)

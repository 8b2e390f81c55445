"""Runs a parsed template on a script's data."""

from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from itertools import chain
from typing import Any

from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.template.page import Page
from pcx_worker.js.template.parsing import (
    Access,
    Action,
    Call,
    Node,
    Operand,
    Pipeline,
    TemplateError,
    Trees,
)
from pcx_worker.js.template.values import FUNCTIONS, MISSING, is_true, member, shown, unwrapped

MAX_DEPTH = 100
# The watchdog can stop a script, but not this code.
MAX_STEPS = 5_000_000

_Scope = ChainMap[str, Any]
"""The variables by name. The dot is among them, as `.`."""


def render(trees: Trees, name: str, data: object) -> str:
    run = _Run(trees, name)
    try:
        run.call(name, MISSING if data is None else unwrapped(data))
        return run.page.finish()
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise TemplateError(f"template: {run.where}: {error}") from None


class _Run:
    def __init__(self, trees: Trees, name: str) -> None:
        self.page = Page()
        self.where = name
        self._trees = trees
        self._depth = self._steps = 0

    def call(self, name: str, dot: Any) -> None:
        if name not in self._trees:
            raise ValueError(f'no such template "{name}"')
        if self._depth >= MAX_DEPTH:
            raise ValueError(f"templates are nested more than {MAX_DEPTH} deep")
        self._depth += 1
        self._nodes(self._trees[name], ChainMap({".": dot, "$": dot}))
        self._depth -= 1

    def _nodes(self, nodes: list[Node], scope: _Scope) -> str:
        """Runs nodes. Returns `break` or `continue` if one of those ended them."""
        self._steps += 1 + len(nodes)
        if self._steps > MAX_STEPS:
            raise ValueError(f"it takes more than {MAX_STEPS:,} steps")
        for node in nodes:
            if isinstance(node, str):
                self.page.write_markup(node)
            elif jump := self._action(node, scope):
                return jump
        return ""

    def _action(self, action: Action, scope: _Scope) -> str:
        self.where, pipeline = action.where, action.pipeline
        if action.keyword == "template":
            self.call(action.template, self._assigned(pipeline, scope) if pipeline else MISSING)
        elif pipeline is None:
            return action.keyword
        elif action.keyword == "range":
            return self._range(action, pipeline, scope)
        elif action.keyword:
            inner = scope.new_child()
            if not is_true(value := self._assigned(pipeline, inner)):
                return self._nodes(action.otherwise, inner)
            if action.keyword == "with":
                inner["."] = value
            return self._nodes(action.body, inner)
        else:
            value = self._assigned(pipeline, scope)
            if not pipeline.variables:
                self.page.write_value(value)
        return ""

    def _range(self, action: Action, pipeline: Pipeline, scope: _Scope) -> str:
        is_empty = True
        for key, item in _entries(self._value(pipeline, scope)):
            is_empty, inner = False, scope.new_child({".": unwrapped(item)})
            for name, value in zip(pipeline.variables[::-1], (inner["."], key), strict=False):
                _assign(inner, name, value, declares=pipeline.declares)
            if self._nodes(action.body, inner) == "break":
                break
        return self._nodes(action.otherwise, scope.new_child()) if is_empty else ""

    def _assigned(self, pipeline: Pipeline, scope: _Scope) -> Any:
        value = self._value(pipeline, scope)
        for name in pipeline.variables:
            _assign(scope, name, value, declares=pipeline.declares)
        return value

    def _value(self, pipeline: Pipeline, scope: _Scope) -> Any:
        piped: list[Any] = []
        for first, *rest in pipeline.commands:
            value = self._command(first, rest, piped, scope)
            piped = [MISSING if value is None else value]
        return piped[0]

    def _command(self, first: Operand, rest: list[Operand], piped: list[Any], scope: _Scope) -> Any:
        # A generator, so that `and` and `or` evaluate no more than they need.
        given = (self._command(each, [], [], scope) for each in rest)
        if isinstance(first, Call):
            return _call(first.function, chain(given, piped))
        arguments = [*given, *piped]
        if arguments and not (isinstance(first, Access) and first.fields):
            raise ValueError("can't give argument to non-function")
        if not isinstance(first, Access):
            return first.value
        if isinstance(first.start, Pipeline):
            value = self._assigned(first.start, scope)
        else:
            value = _holder(scope, first.start)[first.start]
        for position, name in enumerate(first.fields, 1):
            value = member(value, name, arguments if position == len(first.fields) else [])
        return value


def _call(function: str, arguments: Iterable[Any]) -> Any:
    if function in ("and", "or"):
        value = MISSING
        for value in arguments:
            if is_true(value) == (function == "or"):
                break
        return value
    if function in ("call", "js"):
        raise UnsupportedError(f"the template function {function}")
    if function not in FUNCTIONS:
        raise ValueError(f'function "{function}" not defined')
    values = list(arguments)
    try:
        return FUNCTIONS[function](*values)
    except TypeError:
        raise ValueError(f"error calling {function}: wrong number or type of arguments") from None


def _entries(value: Any) -> Iterable[tuple[Any, Any]]:
    if value is MISSING:
        return ()
    if isinstance(value, dict):
        return sorted(value.items())
    if isinstance(value, list | bytes):
        return enumerate(value)
    if type(value) is int:
        return enumerate(range(value))
    raise ValueError(f"range can't iterate over {shown(value)[:80]}")


def _holder(scope: _Scope, name: str) -> MutableMapping[str, Any]:
    for variables in scope.maps:
        if name in variables:
            return variables
    raise ValueError(f'undefined variable "{name}"')


def _assign(scope: _Scope, name: str, value: Any, *, declares: bool) -> None:
    (scope if declares else _holder(scope, name))[name] = value

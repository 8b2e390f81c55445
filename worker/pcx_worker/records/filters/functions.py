"""The functions that a filter may call."""

from collections.abc import Callable

from msgspec.structs import replace

from pcx_worker.records.filters.joins import all_of
from pcx_worker.records.filters.operands import Kind, Operand
from pcx_worker.records.filters.syntax import Call, FilterError, Name, Term, Value

EARTH_RADIUS_KM = 6371
MAX_STRFTIME_ARGUMENTS = 10

Resolve = Callable[[Term], Operand]


def call(term: Call, resolve: Resolve) -> Operand:
    if term.function == "geoDistance":
        return _geo_distance(term, resolve)
    if term.function == "strftime":
        return _strftime(term, resolve)
    raise FilterError(f'unknown function "{term.function}"')


def _geo_distance(term: Call, resolve: Resolve) -> Operand:
    """Kilometres by the spherical law of cosines. Of many related points, any one may match."""
    if len(term.arguments) != 4 or any(map(_is_text, term.arguments)):
        raise FilterError("geoDistance takes four fields or numbers: lonA, latA, lonB, latB")
    operands = [resolve(argument) for argument in term.arguments]
    lon_a, lat_a, lon_b, lat_b = (f"radians({operand.sql})" for operand in operands)
    cosine = f"cos({lat_a}) * cos({lat_b}) * cos({lon_b} - {lon_a}) + sin({lat_a}) * sin({lat_b})"
    # Rounding can push the cosine of two equal points past 1, where acos has no value.
    return Operand(
        f"({EARTH_RADIUS_KM} * acos(min(1, max(-1, {cosine}))))",
        Kind.JSON,
        guard=all_of(*(operand.guard for operand in operands)),
    )


def _strftime(term: Call, resolve: Resolve) -> Operand:
    arguments = term.arguments
    if not 1 <= len(arguments) <= MAX_STRFTIME_ARGUMENTS:
        raise FilterError(f"strftime takes 1 to {MAX_STRFTIME_ARGUMENTS} arguments")
    for argument in (arguments[0], *arguments[2:]):
        if isinstance(argument, Name | Value) and not _is_text(argument):
            raise FilterError("the format and modifiers of strftime must be quoted text")
    layout, *rest = (resolve(argument) for argument in arguments)
    time, *modifiers = rest or [Operand("'now'")]

    def formatted(time: Operand) -> Operand:
        sql = f"strftime({', '.join(part.sql for part in (layout, time, *modifiers))})"
        return Operand(sql, pattern=lambda: sql, guard=time.guard)

    if every := time.every:
        return replace(formatted(time), every=lambda joins: formatted(every(joins)))
    return formatted(time)


def _is_text(term: Term) -> bool:
    return isinstance(term, Value) and isinstance(term.value, str)

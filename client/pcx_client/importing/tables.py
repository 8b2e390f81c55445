"""Reads a CSV, TSV, xlsx or JSON Lines file as a table: a header, and rows with their lines."""

import csv
import io
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import Any

from pcx_client.arguments import parse_json
from pcx_client.errors import UsageError
from pcx_client.importing.notations import has_currency_sign, read_number

HEADER_WITHIN = 50
"""How many rows from the top the header is looked for."""
# Single-byte encodings cannot be told apart in a list of names, so only the commonest is tried.
_MAX_CHAOS = 0.2
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_DELIMITERS = ",;\t|"
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# How CSV keeps a spreadsheet from reading text as a formula or a number: `'+39` and `="007"`.
_GUARDED = re.compile(r"""'([-+=@].*)|="([^"]*)\"""", re.DOTALL)

# A comment or a code fence before JSON is then reported as a bad line.
_JSON_START = re.compile(r"\s*(?:(?:#|//|```).*\s+)?(?:\{|\[\s*[\]{])")
_TOTAL = re.compile(r"((grand |sub)?total[es]?|sum(me)?|gesamt|totaal|somme):?", re.IGNORECASE)
_NOT_ASCII = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")

Line = tuple[int, list[Any]]
IsHeading = Callable[[str], bool]


@dataclass(frozen=True)
class BadCell:
    """A cell whose value cannot be had."""

    why: str


@dataclass(frozen=True)
class Money:
    """A number that a spreadsheet shows with a currency or with cents, so in major units."""

    value: int | float

    def __str__(self) -> str:
        return str(self.value)


class Null:
    """JSON's null, which clears a field. An empty cell is None, and leaves it alone."""


@dataclass
class Table:
    header: list[str] = field(default_factory=list)
    rows: list[Line] = field(default_factory=list)
    bad_lines: list[tuple[int, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was assumed or left out, for the user to check."""


def read_table(content: bytes, is_heading: IsHeading, encoding: str, sheet: str) -> Table:
    """Read a file, whose kind its content tells. The header is the row with the most headings."""
    if content.startswith(_OLD_EXCEL):
        raise UsageError("this is an .xls file, or one with a password; save it as plain .xlsx")
    if content.startswith(_ZIP):
        return _read_workbook(content, is_heading, sheet)
    if sheet:
        raise UsageError("--sheet is only for an .xlsx file")
    text, notes = _decode(content, encoding)
    is_json = _JSON_START.match(text)
    table = _read_json(text) if is_json else _read_delimited(text, is_heading)
    table.notes[:0] = notes
    return table


def _decode(content: bytes, encoding: str) -> tuple[str, list[str]]:
    from charset_normalizer import from_bytes

    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), []
        except (LookupError, UnicodeError) as error:
            raise UsageError(f"cannot read the file as {encoding}: {error}") from None
    # By itself it takes UTF-8 that is rich in signs, such as a price list, for a wrong decoding.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    best = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if best is None or (best.encoding == "cp1252" and best.chaos > _MAX_CHAOS):
        raise UsageError("cannot tell the file's encoding; name it, as in --encoding cp1251")
    text = str(best).removeprefix("\ufeff")
    if best.encoding != "cp1252" or not (sample := _NOT_ASCII.search(text)):
        return text, []
    return text, [f"read as Windows-1252, as in {sample[0]!r}; if that is wrong, use --encoding"]


def _read_delimited(text: str, is_heading: IsHeading) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))

    def headings(delimiter: str) -> int:
        top: list[Line] = []
        with suppress(UsageError):
            top.extend(line for line, _ in islice(_csv_lines(text, delimiter), HEADER_WITHIN))
        return _find_header(top, is_heading)[0]

    # Where the headings leave it open, the commonest delimiter wins.
    delimiter = max(_DELIMITERS, key=lambda each: (headings(each), text.count(each, 0, 10_000)))
    read = list(_csv_lines(text, delimiter))
    table = _under_header([line for line, _ in read], is_heading, is_ragged=True)
    misquoted = {line for (line, _), source in read if _is_misquoted(source, delimiter)}
    why = "text follows a closing quote; is a quote left open, or not doubled?"
    table.bad_lines += [(line, why) for line, _ in table.rows if line in misquoted]
    return table


def _is_misquoted(source: str, delimiter: str) -> bool:
    """Whether a quoted value goes on after its end. A stray quote swallows the rows up to there."""
    if '"' not in source:
        return False
    tight = re.sub(rf'" +(?=[{delimiter}\n]|$)', '"', source)  # Spaces there do no harm.
    rows = csv.reader(io.StringIO(tight), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        list(rows)
    except csv.Error:
        return True
    return False


def _csv_lines(text: str, delimiter: str) -> Iterator[tuple[Line, str]]:
    """Each row, with the text that it was read from."""
    is_exhausted, taken = False, list[str]()

    def source() -> Iterator[str]:
        nonlocal is_exhausted
        for each in io.StringIO(text, newline=None):
            taken.append(each)
            yield each
        is_exhausted = True

    # With `strict`, the reader would also refuse a space after a closing quote.
    reader = csv.reader(source(), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if is_exhausted:
            raise UsageError(f"line {line}: a quote is never closed; is the file cut short?")
        yield (line, [_tidy(_unguarded(cell)) for cell in cells]), "".join(taken)
        taken.clear()
        line = reader.line_num + 1


def _unguarded(cell: str) -> str:
    found = _GUARDED.fullmatch(cell)
    return (found[1] or found[2]) if found else cell


def _tidy(cell: Any) -> Any:
    """Text without the spaces around it, or None if that leaves nothing."""
    if not isinstance(cell, str):
        return cell
    return unicodedata.normalize("NFC", cell).strip().strip("\u200b\ufeff\x1a\0").strip() or None


def _read_workbook(content: bytes, is_heading: IsHeading, wanted: str) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and the like
            sheets = _sheets(content, wanted)
    except UsageError:
        raise
    except Exception as error:  # openpyxl fails in many ways on what is not a workbook.
        raise UsageError(f"cannot read this as an .xlsx file: {error}") from None
    scores = {name: _find_header(lines, is_heading)[0] for name, lines in sheets.items()}
    best = [name for name in sheets if scores[name] == max(scores.values())]
    if len(best) != 1:
        raise UsageError(f"choose a sheet with --sheet: {', '.join(best) or 'all are empty'}")
    table = _under_header(sheets[best[0]], is_heading, is_ragged=False)
    if len(sheets) > 1:
        table.notes.insert(0, f"read the sheet {best[0]}; --sheet chooses another")
    return table


def _sheets(content: bytes, wanted: str) -> dict[str, list[Line]]:
    """The sheet that is wanted, or else those that are shown and not empty."""
    from openpyxl import load_workbook

    # A workbook gives either formulas or their results. Only both show a result that is missing.
    with (
        closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as results,
        closing(load_workbook(io.BytesIO(content), read_only=True)) as formulas,
    ):
        if wanted and wanted not in results.sheetnames:
            names = ", ".join(results.sheetnames)
            raise UsageError(f"there is no sheet {wanted}; the sheets are {names}")
        sheets = {}
        pairs: Iterable[tuple[Any, Any]] = zip(results.worksheets, formulas.worksheets, strict=True)
        for sheet, twin in pairs:
            if sheet.title == wanted or (not wanted and sheet.sheet_state == "visible"):
                # Some programs state a wrong size, which would cut the sheet short.
                sheet.reset_dimensions()
                twin.reset_dimensions()
                rows = enumerate(zip(sheet.iter_rows(), twin.iter_rows(), strict=True), 1)
                lines = [(line, list(map(_cell_value, *pair))) for line, pair in rows]
                if wanted or any(_is_filled(cells) for _, cells in lines):
                    sheets[sheet.title] = lines
        return sheets


def _cell_value(cell: Any, formula: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        return BadCell(f"the cell holds the error {value}")
    if value is None and formula.data_type == "f" and cell.data_type == "n":
        return BadCell("the formula has no saved result; open the file and save it again")
    if type(value) in (int, float) and "%" in cell.number_format:
        return f"{value * 100:.15g}%"
    if type(value) is int and (digits := re.fullmatch(r'("\+"|\\?\+)?(0+)', cell.number_format)):
        if len(cell.number_format) > 1:  # such as a postcode or a phone number
            return "+" * bool(digits[1]) + str(value).zfill(len(digits[2]))
    elif type(value) in (int, float) and _is_money(cell.number_format):
        return Money(value)
    return _tidy(value.replace("_x000D_", "") if isinstance(value, str) else value)


def _is_money(number_format: str) -> bool:
    """`[$-409]` in a format names a language, but `[$CHF-807]` and `"EUR"` name a currency."""
    shown = re.sub(r"\[\$-[^]]*\]", "", number_format)
    return has_currency_sign(shown) or bool(re.search(r'\.00(?!0)|" ?[A-Z]{3} ?"', shown))


def _is_filled(cells: Sequence[Any]) -> bool:
    return any(cell is not None for cell in cells)


def _find_header(lines: Sequence[Line], is_heading: IsHeading) -> tuple[int, int]:
    """The number of headings in the first row that has the most, and that row's position."""
    counts = [
        len({cell for cell in cells if isinstance(cell, str) and is_heading(cell)})
        for _, cells in lines[:HEADER_WITHIN]
    ]
    return (max(counts), counts.index(max(counts))) if counts else (0, 0)


def _under_header(lines: list[Line], is_heading: IsHeading, *, is_ragged: bool) -> Table:
    """`is_ragged` tells that a row's length counts, as it does in CSV but not in a sheet."""
    if not (lines := [line for line in lines if _is_filled(line[1])]):
        raise UsageError("the file is empty")
    _, position = _find_header(lines, is_heading)
    (first, headings), body = lines[position], lines[position + 1 :]
    table = Table()
    if position:
        table.notes.append(f"the header is on line {first}; what stands above it is left out")
    # An empty cell too many is harmless only if no row does without it.
    is_padded = all(len(cells) > len(headings) or cells == headings for _, cells in body)
    for line, cells in body:
        extra = cells[len(headings) :]
        if is_ragged and (_is_filled(extra) if is_padded else extra):
            why = f"it has more cells than the header's {len(headings)}; is a value not in quotes?"
            table.bad_lines.append((line, why))
        elif is_ragged and len(cells) == 1 and len(headings) > 2:
            table.bad_lines.append((line, "it has only one cell; if it is a note, remove it"))
        elif _is_total(cells, is_last=line == body[-1][0]):
            table.bad_lines.append((line, "it looks like a total, not a record; remove it"))
        elif cells != headings:  # Files that were joined repeat their header.
            table.rows.append((line, cells))
    width = max((len(cells) for _, cells in table.rows), default=0)
    table.header = [
        f"column {number}" if heading is None else str(heading)
        for number, (heading, _) in enumerate(zip_longest(headings, range(width)), 1)
    ]
    return table


def _is_total(cells: Sequence[Any], *, is_last: bool) -> bool:
    """Whether the row is a word for "total" followed by numbers alone."""
    label, *rest = (str(cell) for cell in cells if cell is not None)
    # Higher up, Total can be a company's name.
    is_label = _TOTAL.fullmatch(label) and (is_last or label.lower().startswith("sub"))
    return bool(is_label and rest and all(map(read_number, rest)))


def _read_json(text: str) -> Table:
    table, positions = Table(), dict[str, int]()
    for line, item in _json_items(text, table):
        if not isinstance(item, dict):
            table.bad_lines.append((line, "it is not a JSON object"))
            continue
        for key in item:
            positions.setdefault(key, len(positions))
        given = {key: Null() if value in (None, "") else value for key, value in item.items()}
        if given:
            table.rows.append((line, [given.get(key) for key in positions]))
    table.header = list(positions)
    return table


def _json_items(text: str, table: Table) -> Iterator[tuple[int, Any]]:
    """Each line's value. An array is taken too, and its items are counted as lines."""
    if text.lstrip().startswith("["):
        try:
            yield from enumerate(parse_json(text), 1)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"invalid JSON: {error}") from None
        return
    for line, source in enumerate(io.StringIO(text, newline=None), 1):
        if source := source.strip().removeprefix("\ufeff"):
            try:
                yield line, parse_json(source)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                table.bad_lines.append((line, f"it is not one whole JSON object: {cause}"))

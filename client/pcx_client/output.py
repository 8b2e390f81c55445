"""Prints answers as tables, JSON or CSV. Stored text is never allowed to drive the terminal."""

import json
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

# Control characters but for the line break, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# As the server judges it: a signed number is no formula, and leading space hides none.
_FORMULA = re.compile(r"(?![-+][0-9]+(\.[0-9]+)?\Z)(\s*[-+=@]|[\t\r])")
# By hand, since before Python 3.13 `csv` may leave a carriage return unquoted, to start a new row.
_NEEDS_QUOTES = re.compile(r'[,"\r\n]|\A\s')
_NARROWEST_COLUMN = 12


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(message: str) -> None:
    """Tell the user something that is not part of the answer."""
    sys.stdout.flush()
    print(printable(message), file=sys.stderr, flush=True)


def print_bytes(content: bytes) -> None:
    if sys.stdout.isatty():
        text = content.decode(errors="replace").replace("\r\n", "\n")
        print("\t".join(map(printable, text.removesuffix("\n").split("\t"))))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)


def print_json(value: Any) -> None:
    indent = 2 if sys.stdout.isatty() else None
    print(printable(json.dumps(value, ensure_ascii=False, indent=indent)))


def print_record(record: Mapping[str, Any], output_format: str) -> None:
    if output_format == "json":
        print_json(record)
    elif output_format == "csv":
        print_rows(list(record), [list(record.values())], "csv")
    else:
        print_rows(["field", "value"], list(record.items()), "table")


def print_rows(
    columns: Sequence[str], rows: Sequence[Sequence[Any]], output_format: str, title: str = ""
) -> None:
    if output_format == "csv":
        for row in [columns, *rows]:
            print(",".join(map(_csv_cell, row)))
    else:
        _print_table(columns, rows, title)


def _csv_cell(value: Any) -> str:
    if isinstance(value, str):
        text = f"'{value}" if _FORMULA.match(value) else value
    else:
        text = "" if value is None else json.dumps(value, ensure_ascii=False)
    if _NEEDS_QUOTES.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return printable(text) if sys.stdout.isatty() else text


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]], title: str) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: Any) -> Text:
        if value is None:
            return Text("NULL", style="dim")
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return Text(printable(text))

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 1 << 16
    console = Console(width=width)
    if title:
        console.print(Text(printable(title), style="bold"))
    if rows and len(columns) * _NARROWEST_COLUMN > width:
        # Side by side, these columns would be a few letters wide.
        table = Table(box=box.HORIZONTALS, show_header=False, pad_edge=False)
        table.add_column(style="bold", overflow="fold")
        table.add_column(overflow="fold")
        for row in rows:
            for name, value in zip(columns, row, strict=True):
                table.add_row(cell(name), cell(value))
            table.add_section()
    else:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, name in enumerate(columns):
            numeric = {type(row[index]) for row in rows} <= {int, float, type(None)}
            table.add_column(cell(name), justify="right" if numeric else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(cell, row))
    console.print(table)

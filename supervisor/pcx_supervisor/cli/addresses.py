"""Reads the people that an operator names: on the command line, in a list or in a table."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pcx_supervisor.config.textfile import read_text
from pcx_supervisor.errors import SupervisorError

_ADDRESS = re.compile(r"""[^\s<>(),;:|"@]+@[^\s<>(),;:|"@]+""")
_DELIMITERS = ",;\t|"
# Headings, in lower case and with only their letters. Google Workspace adds "[Required]".
_EMAIL = re.compile(r"(work|primary)?(e?mail(address)?)(required)?|address")
_NAME = re.compile(r"(full|display)?name")
_NAME_PART = re.compile(r"(first|given)name(required)?"), re.compile(r"(last|family|sur)name.*")


class Person(NamedTuple):
    email: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>" if self.name else self.email


def from_words(words: Iterable[str]) -> list[Person]:
    """Each word is an address, several with commas between, or `Name <address>`."""
    people = []
    for word in words:
        if named := re.fullmatch(r"([^<>]*)<([^<>]+)>\s*", word):
            people.append(Person(named[2].strip(), named[1].strip(' "')))
        else:
            people += [Person(each.strip()) for each in word.split(",") if each.strip()]
    return people


def from_file(file: Path) -> list[Person]:
    """Reads a table with an `email` column, or else one person a line. A mistake stops it all."""
    lines = read_text(file).splitlines(keepends=True)
    try:
        people = list(_table(lines) or _list(lines))
    except (_Mistake, csv.Error) as error:
        raise SupervisorError(f"{file}: {error}") from None
    if not people:
        raise SupervisorError(f"{file} names nobody")
    return people


def distinct(people: Iterable[Person]) -> list[Person]:
    first: dict[str, Person] = {}
    for person in people:
        first.setdefault(person.email.lower(), person)
    return list(first.values())


class _Mistake(Exception):
    pass


def _table(lines: list[str]) -> Iterator[Person] | None:
    """The people under the first row of headings, or None if an address comes before any."""
    for start, line in enumerate(lines):
        if _is_comment(line):
            continue
        if _ADDRESS.search(line):
            break
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter))
            headings = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
            if any(map(_EMAIL.fullmatch, headings)):
                return _rows(lines, start + 1, delimiter, headings)
    return None


def _rows(lines: list[str], start: int, delimiter: str, headings: list[str]) -> Iterator[Person]:
    def columns(*patterns: re.Pattern[str]) -> list[int]:
        return [i for each in patterns for i, text in enumerate(headings) if each.fullmatch(text)]

    # A plain "address" may be a postal one, beside a column of email addresses.
    emails = [i for i in columns(_EMAIL) if headings[i] != "address"] or columns(_EMAIL)
    if len(emails) > 1:
        raise _Mistake(f"line {start} has several headings for the address; keep one")
    names = columns(_NAME)[:1] or columns(*_NAME_PART)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    for row in reader:
        cells = [" ".join(cell.split()) for cell in row] + [""] * len(headings)
        if any(cells) and not _is_comment(cells[0]):
            person = _person(cells[emails[0]], start + reader.line_num)
            yield Person(person.email, " ".join(cells[i] for i in names).strip() or person.name)


def _list(lines: list[str]) -> Iterator[Person]:
    for number, line in enumerate(lines, 1):
        if line.strip().strip(_DELIMITERS) and not _is_comment(line):
            yield _person(re.split(r"\s#", line)[0], number)


def _person(text: str, line: int) -> Person:
    """The one address in the text. Whatever else it holds is the name."""
    found = _ADDRESS.findall(text)
    if not found:
        raise _Mistake(f"line {line} has no email address; correct or remove it")
    if len(found) > 1:
        raise _Mistake(
            f"line {line} has several addresses; put each on its own line, or add a row of"
            " headings such as name,email"
        )
    rest = text.replace("mailto:", "").replace(found[0], "")
    return Person(found[0], " ".join(rest.split()).strip(f' "<>(){_DELIMITERS}'))


def _is_comment(text: str) -> bool:
    return bool(re.match(r"\s*#(?![0-9])", text))

"""Sends an import's rows in bulk calls. All are checked before any is written."""

import json
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pcx_client.bulk import COUNTS, MAX_ROWS, BadRows, Problem, call_bulk
from pcx_client.errors import CommandError, Exit, HttpError
from pcx_client.output import say
from pcx_client.server import Server

MAX_CALL_BYTES = 4 * 1024 * 1024
# A proxy may send any other error after the app has committed.
_SURELY_NOT_WRITTEN = (*range(300, 500), 503, 507)

Row = dict[str, Any]


class Interrupted(CommandError):
    exit_status = Exit.INTERRUPTED


class _TooSlow(Exception):
    """A call ran out of time and wrote nothing. One of fewer rows may do."""


class Transfer:
    """One import. Rows go by their lines in the file."""

    def __init__(
        self,
        server: Server,
        request: Mapping[str, Any],
        rows: Mapping[int, Row],
        own_relations: Sequence[str],
    ) -> None:
        """`own_relations` are the fields by which a row can name another row of the file."""
        self.counts = Counter(dict.fromkeys(COUNTS, 0))
        self.differences: list[dict[str, Any]] = []
        self.changes: list[str] = []
        self._server = server
        self._request = request
        self._rows = rows
        self._parents = _parents(rows, own_relations)
        self._calls = list(self._split(MAX_ROWS))

    def run(self, problems: Sequence[Problem], *, dry_run: bool) -> None:
        """Raises BadRows if there are `problems` or the server finds any, with nothing written."""
        while True:
            try:
                return self._attempt(problems, dry_run=dry_run)
            except _TooSlow:
                self.counts, self.differences = Counter(dict.fromkeys(COUNTS, 0)), []
                self._calls = list(self._split(max(len(own) for own, _ in self._calls) // 2))

    def _attempt(self, problems: Sequence[Problem], *, dry_run: bool) -> None:
        # One call is checked and written whole by itself.
        if dry_run or problems or len(self._calls) > 1:
            try:
                problems = [*problems, *self._check(tally=dry_run)]
            except KeyboardInterrupt:
                raise Interrupted("interrupted; nothing was written") from None
        if problems:
            raise BadRows("nothing was written", problems, "line")
        if not dry_run:
            self._write()

    def _split(self, most: int) -> Iterator[tuple[list[int], list[int]]]:
        """Each call's lines, and the earlier lines that they name, which a dry run must repeat."""
        own: list[int] = []
        needed: set[int] = set()
        size = 0
        for line in self._rows:
            more = self._with_ancestors(line) - needed
            if own and (len(needed) + len(more) > most or size > MAX_CALL_BYTES):
                yield own, sorted(needed.difference(own))
                own, needed, size, more = [], set(), 0, self._with_ancestors(line)
            own.append(line)
            needed |= more
            size += sum(len(json.dumps(self._rows[each])) for each in more)
        if own:
            yield own, sorted(needed.difference(own))

    def _with_ancestors(self, line: int) -> set[int]:
        found, waiting = {line}, [line]
        while waiting:
            parents = self._parents.get(waiting.pop(), set()) - found
            found |= parents
            waiting += parents
        return found

    def _send(self, lines: Sequence[int], **options: Any) -> dict[str, Any]:
        rows = [self._rows[line] for line in lines]
        try:
            return call_bulk(self._server, {**self._request, "rows": rows, **options})
        except HttpError as error:
            code = (error.body.get("data") or {}).get("rows", {}).get("code")
            can_split = any(len(own) > 1 for own, _ in self._calls) and len(lines) > 1
            if code == "bulk_too_slow" and can_split:
                raise _TooSlow from error
            raise

    def _check(self, *, tally: bool) -> list[Problem]:
        problems: list[Problem] = []
        first_lines: dict[str, int] = {}
        with _progress("Checking", len(self._rows)) as advance:
            for own, earlier in self._calls:
                lines = [*earlier, *own]
                answer = self._send(lines, dryRun=True, fingerprints=len(self._calls) > 1)
                problems += _problems(answer, lines)
                # Each dry run is rolled back, so none sees the unique values of another.
                for row, fields, digest in answer.get("fingerprints", ()):
                    if (first := first_lines.setdefault(digest, lines[row])) != lines[row]:
                        problems.append(Problem(lines[row], fields, f"line {first} has the same"))
                if tally and not problems:
                    self._tally(answer, lines, len(earlier))
                    if earlier:
                        self.counts.subtract(_counts(self._send(earlier, dryRun=True)))
                advance(len(own))
        return problems

    def _write(self) -> None:
        done: list[int] = []
        with _progress("Writing", len(self._rows)) as advance, _deferring_signals() as signals:
            waiting = [lines for lines, _ in self._calls]
            while waiting:
                lines = waiting.pop(0)
                if signals:
                    raise Interrupted(f"interrupted\n{self._state(done)}")
                try:
                    answer = self._send(lines)
                except _TooSlow:
                    if len(self._calls) == 1:
                        raise  # Its parts must be checked first.
                    waiting[:0] = lines[: len(lines) // 2], lines[len(lines) // 2 :]
                    continue
                except KeyboardInterrupt:
                    raise Interrupted(f"interrupted\n{self._state(done, lines)}") from None
                except CommandError as error:
                    is_sure = isinstance(error, HttpError) and error.status in _SURELY_NOT_WRITTEN
                    state = self._state(done, () if is_sure else lines)
                    raise CommandError(f"{error}\n{state}") from None
                if problems := _problems(answer, lines):
                    headline = f"stopped\n{self._state(done)}\nSince the check"
                    raise BadRows(headline if done else "nothing was written", problems, "line")
                self._tally(answer, lines)
                self.changes += filter(None, [answer["change"]])
                done += lines
                advance(len(lines))

    def _tally(self, answer: Mapping[str, Any], lines: Sequence[int], first: int = 0) -> None:
        self.counts.update(_counts(answer))
        for each in answer.get("differences", ()):
            if (row := each.pop("row")) >= first:
                self.differences.append({"line": lines[row], **each})

    def _state(self, done: Sequence[int], unsure: Sequence[int] = ()) -> str:
        """Says which lines were written, and how to go on or back."""
        sentences = []
        if done:
            counts = ", ".join(f"{self.counts[name]} {name}" for name in COUNTS)
            sentences.append(f"Lines {done[0]}-{done[-1]} were written: {counts}.")
        if unsure:
            sentences.append(
                f"Lines {unsure[0]}-{unsure[-1]} got no answer: all of them were written, or none. "
                f"`pcx changes --collection {self._request['collection']}` shows which."
            )
        if rest := list(self._rows)[len(done) + len(unsure) :]:
            sentences.append(f"Lines {rest[0]}-{rest[-1]} were not written.")
        if self._request["key"]:
            sentences.append("To finish, run the same command again.")
        elif done or unsure:
            sentences.append("Without --key, the same command would create those records again.")
        if self.changes:
            sentences.append(f"To take it back: pcx undo {' '.join(self.changes)}")
        return "\n".join(sentences)


def _counts(answer: Mapping[str, Any]) -> dict[str, int]:
    return {name: answer[name] for name in (*COUNTS, "differing") if name in answer}


def _problems(answer: Mapping[str, Any], lines: Sequence[int]) -> list[Problem]:
    return [
        Problem(lines[each["row"]], each["field"], each["message"], each.get("conflict", False))
        for each in answer.get("errors", ())
    ]


def _parents(rows: Mapping[int, Row], own_relations: Sequence[str]) -> dict[int, set[int]]:
    """For each line, the earlier lines that hold a name which it gives to a relation."""
    parents: dict[int, set[int]] = {}
    holders: dict[str, set[int]] = {}
    times_held: Counter[tuple[str, str]] = Counter()
    for line, row in rows.items() if own_relations else ():
        for value in (row.get(field) for field in own_relations):
            for name in value if isinstance(value, list) else [value]:
                if lines := holders.get(str(name).casefold()):
                    parents.setdefault(line, set()).update(lines)
        for field, value in row.items():
            if field not in own_relations and value is not None:
                times_held[field, str(value)] += 1
                # Two holders are enough to show that a name is ambiguous.
                if times_held[field, str(value)] <= 2:
                    holders.setdefault(str(value).casefold(), set()).add(line)
    return parents


@contextmanager
def _deferring_signals() -> Iterator[list[int]]:
    """Note a first request to stop, so that the call under way can end. A second one interrupts."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)
        say("pcx: stopping after the rows that are being written")

    earlier = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[int], object]]:
    """A progress bar, on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn

    columns = (SpinnerColumn(), *Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)

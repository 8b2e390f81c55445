"""Rotated spool files: their names, compression and pruning.

A rotated file is `<spool>.<UTC time>`, then `<spool>.<UTC time>.gz`. Each step can be repeated
after a crash, and by either of two workers that overlap.
"""

import fcntl
import os
import re
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

_STAMP_FORMAT = "%Y%m%dT%H%M%S%fZ"
_STAMP_PATTERN = r"\d{8}T\d{12}Z"
# Level 9 takes several times as long, for files a few percent smaller.
_COMPRESSION_LEVEL = 4


def open_private(path: str | Path, flags: int) -> int:
    """Open without following a link or waiting on a pipe; a new file is its owner's alone."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def next_name(spool: Path) -> Path:
    """Name the next rotated file. It sorts last even if the clock has stepped back."""
    moment = datetime.now(UTC)
    if stamps := _stamps(spool):
        newest = datetime.strptime(stamps[-1], _STAMP_FORMAT).replace(tzinfo=UTC)
        moment = max(moment, newest + timedelta(microseconds=1))
    return Path(f"{spool}.{moment.strftime(_STAMP_FORMAT)}")


def tidy(spool: Path, keep: int) -> None:
    """Delete all but the newest `keep` rotated files, and compress those."""
    stamps = _stamps(spool)
    surplus = max(0, len(stamps) - keep)
    # Pruning comes first: on a full disk it makes the room that compression needs.
    for stamp in stamps[:surplus]:
        for suffix in ("", ".partial", ".gz"):
            Path(f"{spool}.{stamp}{suffix}").unlink(missing_ok=True)
    for stamp in stamps[surplus:]:
        # Either it is compressed already, or the other worker is at it.
        with suppress(FileNotFoundError, BlockingIOError):
            _compress(Path(f"{spool}.{stamp}"))


def _stamps(spool: Path) -> list[str]:
    pattern = re.compile(rf"{re.escape(spool.name)}\.({_STAMP_PATTERN})(\.gz|\.partial)?")
    matches = (pattern.fullmatch(path.name) for path in spool.parent.iterdir())
    return sorted({match[1] for match in matches if match})


def _compress(plain: Path) -> None:
    import gzip

    partial = Path(f"{plain}.partial")
    with open(plain, "rb", opener=open_private) as source:
        fcntl.flock(source, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not plain.exists():  # the other worker finished between our open and our lock
            return
        try:
            with open(partial, "wb", opener=open_private) as target:
                with gzip.GzipFile("", "wb", _COMPRESSION_LEVEL, target) as compressed:
                    shutil.copyfileobj(source, compressed, 1 << 20)
                target.flush()
                os.fsync(target.fileno())
            partial.replace(f"{plain}.gz")
        finally:
            partial.unlink(missing_ok=True)
        plain.unlink()

"""What the supervisor remembers about an app from one run to the next."""

from pathlib import Path
from typing import Literal

import msgspec

from pcx_supervisor import durable


class AppRecord(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    release: str | None = None
    previous_release: str | None = None
    # False until a worker of `release` has served. Till then a mended source is picked up by
    # the next try, since there is nothing yet that an edit could take by surprise.
    proven: bool = False
    # The data folder in which a worker has served. It is never again started empty.
    database_in: str | None = None
    stopped: bool = False


def load_record(file: Path) -> AppRecord:
    return durable.read_json(file, AppRecord) or AppRecord()

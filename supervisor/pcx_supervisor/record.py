"""What the supervisor remembers about an app from one run to the next."""

from pathlib import Path
from typing import Literal

import msgspec

from pcx_supervisor import durable


class AppRecord(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    release: str | None = None
    previous_release: str | None = None
    # Whether the app has ever served. Till then each try takes the source afresh, since there
    # is nothing that an edit could take by surprise. From then on it never starts without data.
    proven: bool = False
    stopped: bool = False


def load_record(file: Path) -> AppRecord:
    return durable.read_json(file, AppRecord) or AppRecord()

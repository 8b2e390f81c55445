"""Command lines that a newcomer can paste, whatever is on the shell's PATH."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from pcx_supervisor.config.loader import LOCAL_CONFIG

# What a shell acts on between double quotes. Its history leaves `!=` alone.
_LIVE_IN_DOUBLE_QUOTES = re.compile(r'["$`\\]|!(?!=)')


def command_line(program: str, *words: str) -> str:
    """`program` is one of this installation's, which an inactive environment keeps off PATH."""
    sibling = Path(sys.executable).with_name(program)
    by_name = shutil.which(program) == str(sibling) or not sibling.exists()
    return " ".join(map(_quoted, (program if by_name else str(sibling), *words)))


def supervisor_line(config_file: Path, *words: str) -> str:
    """Names the configuration file, unless the command would find it by itself."""
    default = Path(os.environ.get("PCX_CONFIG") or LOCAL_CONFIG)
    found = default.exists() and default.samefile(config_file)
    return command_line(
        "pcx-supervisor", *([] if found else ["--config", str(config_file)]), *words
    )


def _quoted(word: str) -> str:
    """SQL is full of single quotes, which `shlex.quote` renders unreadable."""
    readable = "'" in word and not _LIVE_IN_DOUBLE_QUOTES.search(word)
    return f'"{word}"' if readable else shlex.quote(word)

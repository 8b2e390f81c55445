"""The `logs` and `history` commands. They read files, so they need no running supervisor."""

import json
import sys
from argparse import Namespace

from pcx_supervisor.cli.printing import coloured, local_time, print_json, print_table, printable
from pcx_supervisor.cli.remote import state_paths
from pcx_supervisor.config.loader import APP_NAME, find_config, load_config, unknown_app
from pcx_supervisor.config.paths import AppPaths
from pcx_supervisor.logs.files import follow_lines, parse_log_line, read_lines


def logs(arguments: Namespace) -> None:
    file = _paths_of(arguments).worker_log
    read = follow_lines if arguments.follow else read_lines
    for line in read(file, arguments.lines):
        text = line.decode(errors="replace")
        print(_readable(text) if sys.stdout.isatty() else text, flush=arguments.follow)


def history(arguments: Namespace) -> None:
    apps = [_paths_of(arguments)] if arguments.app else state_paths(arguments).apps()
    lines = [line for app in apps for line in read_lines(app.history, arguments.lines)]
    # A line that a crash cut short does not parse, and is passed over.
    parsed = filter(None, (parse_log_line(line.decode(errors="replace")) for line in lines))
    entries = sorted(parsed, key=lambda entry: str(entry["time"]))[-arguments.lines :]
    if arguments.json:
        print_json({"history": entries})
    elif not entries:
        print("nothing has happened yet")
    else:
        rows = [
            (local_time(e["time"]), e["app"], e["event"], _outcome(e), e["message"])
            for e in entries
        ]
        print_table(("TIME", "APP", "EVENT", "OUTCOME", "DETAIL"), rows)


def _outcome(entry: dict[str, object]) -> str:
    return "failed" if entry["failed"] else "ok"


def _paths_of(arguments: Namespace) -> AppPaths:
    """Returns the named app's paths, even if it has been removed from the configuration."""
    name = arguments.app
    paths = state_paths(arguments).app(name)
    if APP_NAME.fullmatch(name) and paths.root.is_dir():
        return paths
    apps = load_config(find_config(arguments.config)).apps
    if name not in apps:
        raise unknown_app(name, apps)
    return paths


def _readable(line: str) -> str:
    entry = parse_log_line(line)
    if entry is None:
        return printable(line)
    time, level = local_time(entry.pop("timestamp", "")), printable(entry.pop("level", "info"))
    event, traceback = entry.pop("event"), entry.pop("exception", None)
    facts = (f"  {key}={json.dumps(value, ensure_ascii=False)}" for key, value in entry.items())
    rest = f"{event}{''.join(facts)}" + (f"\n{traceback}" if traceback else "")
    return f"{time} {coloured(level.ljust(7))} {printable(rest)}"

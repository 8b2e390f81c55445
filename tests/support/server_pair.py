"""PocketBase and pcx side by side on copies of one app folder, sent the same requests.

with twins(folder, tmp_path) as both:
    both.same("GET", "/api/collections/posts/records", "root", params={"sort": "id"})
"""

import re
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from support.pocketbase import PCX_WORKER, POCKETBASE, serving

_RUN_BEGAN = datetime.now(UTC) - timedelta(minutes=5)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}Z")
# What each server makes up for itself. An id with a run of zeros was chosen by a test.
_GENERATED = [
    (re.compile(r"^eyJ[\w-]+\.[\w-]+\.[\w-]+$"), "<token>"),
    (re.compile(r"^(?!.*00000)[a-z0-9]{15}$"), "<id>"),
    (re.compile(r"^_clone_\w+$"), "<field id>"),
    # The random end of a file's name. PocketBase adds it twice in a batch; a short name has more.
    (re.compile(r"([a-z0-9]{10})?(_[a-z0-9]{10})+(?=\.\w)"), "_<suffix>"),
]


class ServerPair:
    def __init__(self, pocketbase, pcx):
        self.pocketbase = pocketbase
        self.pcx = pcx

    def send(self, method, path, account=None, **options):
        """Both responses, PocketBase's first. Options are httpx's; files must be bytes."""
        return tuple(
            server.request(method, path, account, **options)
            for server in (self.pocketbase, self.pcx)
        )

    def compare(self, method, path, account=None, *, ignore=(), **options):
        """PocketBase's response, and a report of how pcx's differs ("" when it does not)."""
        theirs, ours = self.send(method, path, account, **options)
        found = list(differences(_outcome(theirs), _outcome(ours), ignore))
        if not found:
            return theirs, ""
        request = f"{method} {path} as {account or 'guest'} {str(options)[:900]}"
        return theirs, "\n    ".join([request, *found[:8]])

    def same(self, method, path, account=None, *, status=None, **options):
        """Asserts that status and body agree, but for the keys in `ignore`. Returns the body."""
        theirs, report = self.compare(method, path, account, **options)
        assert not report, report
        assert status in (None, theirs.status_code), theirs.text
        return _outcome(theirs)["body"]


@contextmanager
def twins(folder, scratch, tokens=None):
    """`folder` holds a pb_data with a superuser (`add_superuser`), and is left untouched."""
    theirs, ours = (shutil.copytree(folder, scratch / name) for name in ("pocketbase", "pcx"))
    with serving(POCKETBASE, theirs, tokens) as first, serving(PCX_WORKER, ours, tokens) as second:
        yield ServerPair(first, second)


def differences(theirs, ours, ignore=(), where=""):
    """`ignore` names keys at any depth, or whole paths such as `.body.message`."""
    if where in ignore:
        return
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for name in sorted((theirs.keys() | ours.keys()) - set(ignore)):
            pair = theirs.get(name, ...), ours.get(name, ...)
            yield from differences(*pair, ignore, f"{where}.{name}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(*pair, ignore, f"{where}[{index}]")
    elif type(theirs) is not type(ours) or (theirs != ours and _settled(theirs) != _settled(ours)):
        yield f"{where}: PocketBase {_shown(theirs)}, pcx {_shown(ours)}"


def _outcome(response):
    is_json = response.headers.get("content-type", "").startswith("application/json")
    body = response.json() if is_json and response.content else response.content
    return {"code": response.status_code, "body": body}


def _settled(value):
    if not isinstance(value, str):
        return value
    if _TIMESTAMP.fullmatch(value) and _is_recent(value):
        return "<now>"
    for pattern, label in _GENERATED:
        value = pattern.sub(label, value)
    return value


def _is_recent(timestamp):
    """Made during this run of the tests; a shared fixture can be as old as the run."""
    soon = datetime.now(UTC) + timedelta(minutes=5)
    return f"{_RUN_BEGAN:%Y-%m-%d %H:%M}" <= timestamp <= f"{soon:%Y-%m-%d %H:%M}"


def _shown(value):
    return "(absent)" if value is ... else repr(value)[:400]

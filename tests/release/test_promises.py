"""What was released and must never change: the migrations and the sdk."""

import json
import re
import subprocess
import sys
from pathlib import Path

from support.worker import ROOT

VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def test_the_released_migrations_are_unchanged(released):
    files = list(released.source.glob("apps/*/pb_migrations/*.py"))
    assert len(files) == 10
    for file in files:
        path = file.relative_to(released.source)
        assert (ROOT / path).read_bytes() == file.read_bytes(), f"restore {path}; add a migration"


def sdk_of(python):
    script = Path(__file__).with_name("describe_sdk.py")
    return json.loads(subprocess.check_output([python, script]))


def takes_the_same_calls(old, new):
    """Whether each old parameter keeps its name, place and default, and new ones are optional."""
    added = {each["name"]: (place, each) for place, each in enumerate(new)}
    for place, before in enumerate(old):
        if before["kind"] in VARIADIC:
            if not any(each["kind"] == before["kind"] for each in new):
                return False
            continue
        new_place, after = added.pop(before["name"], (None, None))
        if after is None or before["default"] not in (None, after["default"]):
            return False
        if before["kind"] != "KEYWORD_ONLY" and (place, before["kind"]) != (
            new_place,
            after["kind"],
        ):
            return False
    return all(each["default"] or each["kind"] in VARIADIC for _, each in added.values())


def test_the_released_sdk_keeps_its_names_and_signatures(released):
    old, new = sdk_of(released.bin / "python"), sdk_of(sys.executable)
    # A class's members are public where the released manual names them.
    manual = "".join(
        (released.source / f"docs/{page}.md").read_text() for page in ("hooks", "apps")
    )
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))
    documented = set(re.findall(r"[.`](\w+)", code))
    public = [
        name
        for name in old
        if not (member := name.partition(":")[2].partition(".")[2]) or member in documented
    ]
    assert "pcx_worker.sdk:App.save" in public
    assert [name for name in public if name not in new] == []
    changed = {
        name: (old[name], new[name])
        for name in public
        if old[name] is not None and not takes_the_same_calls(old[name], new[name] or [])
    }
    assert changed == {}

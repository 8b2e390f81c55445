"""The manual names everything public, and its links and examples work."""

import argparse
import dataclasses
import json
import re
from pathlib import Path

import pytest
from msgspec import inspect

from pcx_client import cli as client_cli
from pcx_supervisor.cli import arguments as supervisor_cli
from pcx_supervisor.config import model
from pcx_worker import cli as worker_cli
from pcx_worker import sdk
from pcx_worker.api.installers import install_all
from pcx_worker.app import Hooks
from pcx_worker.config import ContextConfig
from pcx_worker.pages.display.model import Pages
from pcx_worker.runtime import open_runtime
from support.worker import ROOT, Worker, write_app

PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def code_of(*pages):
    """Only code counts: a key such as `path` would otherwise be found in any sentence."""
    texts = [text for path, text in PAGES.items() if not pages or path.stem in pages]
    return "\n".join(re.findall(r"```.*?```|`[^`]+`", "\n".join(texts), re.DOTALL))


def missing(names, *pages):
    code = code_of(*pages)
    assert names
    return sorted(name for name in names if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", code))


def commands_and_flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield name
                yield from commands_and_flags(command)
        elif action.help != argparse.SUPPRESS and action.dest != "help":
            yield from (flag for flag in action.option_strings if flag.startswith("--"))


def json_keys(kind):
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield field.encode_name
            yield from json_keys(field.type)
    for inner in (
        *getattr(kind, "types", ()),
        *(getattr(kind, name) for name in ("type", "value_type") if hasattr(kind, name)),
    ):
        yield from json_keys(inner)


def test_every_key_of_apps_toml_is_documented():
    sections = [kind for kind in vars(model).values() if dataclasses.is_dataclass(kind)]
    assert missing({key for kind in sections for key in model.keys_of(kind)}, "configuration") == []


def test_every_key_of_pocketcontext_json_is_documented():
    keys = set(json_keys(inspect.type_info(ContextConfig)))
    assert {"filters", "waitMs"} <= keys
    assert missing(keys, "pocketcontext-json", "history", "snapshots", "search", "traces") == []


def test_every_key_of_pages_json_is_documented():
    assert missing(set(json_keys(inspect.type_info(Pages))), "pages", "forms") == []


@pytest.mark.parametrize(
    ("parser", "pages"),
    [
        (supervisor_cli.build_parser(), ["supervisor", "runbook"]),
        (worker_cli.build_parsers()[1], ["worker", "auth", "protocol"]),
        (client_cli.build_parser(), ["client"]),
    ],
    ids=["pcx-supervisor", "pcx-worker", "pcx"],
)
def test_every_command_and_flag_is_documented(parser, pages):
    assert missing(set(commands_and_flags(parser)), *pages) == []


def test_every_hook_and_name_of_the_sdk_is_documented():
    assert missing({*Hooks().by_name(), *sdk.__all__}, "hooks", "auth") == []


def test_every_route_is_documented(options, tmp_path):
    folder = ROOT / "apps/wikicontext"
    config = json.loads((folder / "pocketcontext.json").read_text())
    config["tracing"] = {"enabled": True, "service": "manual", "delivery": "buffer"}
    config["snapshot"]["background"] = {}
    write_app(tmp_path, {"pocketcontext.json": config})
    runtime = open_runtime(
        dataclasses.replace(
            options,
            migrations_dir=folder / "pb_migrations",
            context_config=tmp_path / "pocketcontext.json",
        )
    )
    with runtime.closing:
        install_all(runtime)
    patterns = (f"{route.method} {route.pattern}" for route in runtime.app.router.routes)
    routes = {pattern.strip().removesuffix("{$}") for pattern in patterns}
    assert {"POST /api/context/search", "GET /api/context/snapshot/metrics"} <= routes
    assert missing(routes) == []


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    broken = []
    for page, text in PAGES.items():
        prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{page.name}: {file}#{anchor}")
    listed = {
        ROOT / Path(link) for link in re.findall(r"docs/[\w-]+\.md", PAGES[ROOT / "README.md"])
    }
    assert broken == []
    assert listed == set(ROOT.glob("docs/*.md"))


def test_the_examples_on_hooks_work(tmp_path):
    migration, _, hooks = re.findall(
        r"```python\n(.*?)```", PAGES[ROOT / "docs/hooks.md"], re.DOTALL
    )
    write_app(tmp_path, {"pb_migrations/1_notes.py": migration, "pb_hooks/notes.py": hooks})
    with Worker(tmp_path) as worker:
        user = worker.user("user@example.com")
        note = {"title": "A note", "owner": user.record["id"]}
        answers = [user.post("/api/collections/notes/records", json=note) for _ in range(3)]
        assert [answer.status_code for answer in answers] == [200, 200, 409]
        assert user.get("/api/hello/you").json() == {"hello": "you"}

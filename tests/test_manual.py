"""The manual names everything public, and its links and examples work."""

import argparse
import ast
import dataclasses
import json
import re
from inspect import Parameter, signature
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
from pcx_worker.cron import Cron
from pcx_worker.log import log
from pcx_worker.pages.display.model import Pages
from pcx_worker.realtime.broker import Broker
from pcx_worker.records.query.policy import AppPolicy
from pcx_worker.runtime import open_runtime
from pcx_worker.sdk import conventions, testing, visibility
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
        (supervisor_cli.build_parser(), ["supervisor", "runbook", "auth"]),
        (worker_cli.build_parsers()[1], ["worker", "auth", "protocol"]),
        (client_cli.build_parser(), ["client", "import"]),
    ],
    ids=["pcx-supervisor", "pcx-worker", "pcx"],
)
def test_every_command_and_flag_is_documented(parser, pages):
    assert missing(set(commands_and_flags(parser)), *pages) == []


def test_every_hook_and_name_of_the_sdk_is_documented():
    hooks = set(Hooks().by_name())
    # The page says that collections have the same write hooks as records.
    writes = {name for name in hooks if name.startswith("record_") and "_request" not in name}
    twins = {name.replace("record_", "collection_") for name in writes - {"record_enrich"}}
    assert twins <= hooks
    assert missing({*hooks - twins, *sdk.__all__}, "hooks") == []


OWNERS = [
    *(sdk, sdk.App, sdk.Collection, sdk.Record, sdk.RequestEvent, AppPolicy, Broker, log),
    *(conventions, conventions.Write, conventions.Sample),
    *(testing, testing.Client, testing.RunningApp, visibility, visibility.Scene),
]
# Functions that an app writes itself, and two that exist only while a test or a request runs.
UNCHECKED = {"up", "down", "setup", "load", "scope", "when", "start_app", "read"}
# The calls on these pages are SQL or JavaScript. A new page is checked unless it is listed here.
NOT_PYTHON = {"sql", "javascript"}


def signatures_in(text):
    """Yield the inline calls whose arguments are names, as in `f(a, *b, c=1, d=)`."""
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    for span in re.findall(r"`([^`]+)`", prose):
        if not re.fullmatch(r"@?[\w.]+\(.*\)", span, re.DOTALL) or re.search(" (AS|OVER) ", span):
            continue
        call = ast.parse(re.sub(r"=(?=[,)])", "=...", span.lstrip("@")), mode="eval").body
        is_named = all(isinstance(each, ast.Name | ast.Starred) for each in call.args)
        # `audit(omit=...)` points at one option, and is no signature.
        if is_named and (call.args or "=..." not in span):
            yield call


def fits(call, function):
    """Whether the call has the function's names, order and defaults, and all that it requires."""
    declared = [each for each in signature(function).parameters.values() if each.name != "self"]
    left = {each.name: each for each in declared}
    if len(call.args) > len(declared):
        return False
    for argument, parameter in zip(call.args, declared, strict=False):
        del left[parameter.name]
        if isinstance(argument, ast.Starred):
            if parameter.kind != Parameter.VAR_POSITIONAL:
                return False
        elif parameter.kind != Parameter.POSITIONAL_ONLY and (argument.id, parameter.kind) != (
            parameter.name,
            Parameter.POSITIONAL_OR_KEYWORD,
        ):
            return False
    for keyword in call.keywords:
        if keyword.arg is None:
            if all(each.kind != Parameter.VAR_KEYWORD for each in declared):
                return False
        elif keyword.arg not in left or ast.literal_eval(keyword.value) not in (
            ...,
            left.pop(keyword.arg).default,
        ):
            return False
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return all(each.default is not each.empty or each.kind in variadic for each in left.values())


def is_in_the_sdk(call):
    name = ast.unparse(call.func).rpartition(".")[2]
    functions = [getattr(owner, name) for owner in OWNERS if hasattr(owner, name)]
    if name == "cron":
        functions = [Cron.__call__]
    return name in UNCHECKED or any(fits(call, each) for each in functions if callable(each))


def test_documented_signatures_are_those_of_the_code():
    calls = [
        (path.stem, call)
        for path, text in PAGES.items()
        if path.stem not in NOT_PYTHON
        for call in signatures_in(text)
    ]
    assert len(calls) > 100
    assert {"apps", "hooks", "policy"} <= {page for page, _ in calls}
    assert [f"{page}: {ast.unparse(call)}" for page, call in calls if not is_in_the_sdk(call)] == []


@pytest.mark.parametrize(
    "written",
    [
        'owned(app, collection, field="owner")',
        'owned(app, collection, name="author")',
        "owned(app, collection, field)",
        "owned(app, *collections)",
        "owned(app)",
    ],
)
def test_a_wrong_signature_is_noticed(written):
    (call,) = signatures_in(f"`{written}`")
    assert not fits(call, conventions.owned)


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
    migration, _, hooks, _ = re.findall(
        r"```python\n(.*?)```", PAGES[ROOT / "docs/hooks.md"], re.DOTALL
    )
    write_app(tmp_path, {"pb_migrations/1_notes.py": migration, "pb_hooks/notes.py": hooks})
    with Worker(tmp_path) as worker:
        user = worker.user("user@example.com")
        note = {"title": "A note", "owner": user.record["id"]}
        answers = [user.post("/api/collections/notes/records", json=note) for _ in range(3)]
        assert [answer.status_code for answer in answers] == [200, 200, 409]
        assert user.get("/api/hello/you").json() == {"hello": "you"}

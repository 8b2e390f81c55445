import json

import pytest

from pcx_worker.errors import StartupError
from pcx_worker.js import unknown_globals, unsupported_names
from pcx_worker.js.engine.syntax import code_only
from support.worker import ROOT, Worker, write_app

USES = {
    "$template.addFuncs({})": "$template.addFuncs",
    "$os.exit(1)": "$os.exit",
    "$app.restart()": "app.restart",
    "e.app.onBackupCreate()": "app.onBackupCreate",
    "e.app.onServe().trigger()": "hook.trigger",
    "new Command({})": "Command",
    "e.xml(200, {})": "e.xml",
    "e.request.trailer": "request.trailer",
    "$app.db().alterColumn('a')": "db().alterColumn",
}


def survey(folder, files):
    write_app(folder, files)
    found = unsupported_names(folder / "pb_migrations", folder / "pb_hooks")
    return [message.removeprefix(f"{folder}/") for message in found]


def test_a_use_fails_the_request_and_the_log_gives_name_file_and_line(start, logged):
    routes = [f"routerAdd('GET', '/{n}', (e) => {use});" for n, use in enumerate(USES, 1)]
    scripted = start("\n".join(routes))
    for line, name in enumerate(USES.values(), 1):
        assert scripted.request("GET", f"/{line}")[0] == 400
        assert f"main.pb.js:{line}: {name} is not supported by pcx" in logged[-1]


def test_a_use_that_the_script_catches_is_still_logged(start, logged):
    hooks = "routerAdd('GET', '/a', (e) => require(`${__hooks}/lib.js`)());"
    files = {"pb_hooks/lib.js": "module.exports = () => {\n try { $os.exit(1); } catch {}\n};"}
    assert start(hooks, files).request("GET", "/a")[0] == 200
    assert "'$os.exit', 'at': 'lib.js:2'" in logged[-1]


def test_a_call_of_a_member_that_does_not_exist_is_named(start, logged):
    assert start("routerAdd('GET', '/a', (e) =>\n e.app.dao());").request("GET", "/a")[0] == 400
    assert "has no member 'dao' at main.pb.js:2" in logged[-1]


def test_an_unsupported_hook_stops_the_start(start):
    with pytest.raises(StartupError, match=r"main\.pb\.js:2: onBackupCreate is not supported"):
        start("\nonBackupCreate((e) => e.next());")


def test_the_survey_lists_every_use_without_running_it(tmp_path):
    uses = USES | {"onBackupRestore(f)": "onBackupRestore", "$http.fetch()": "$http.fetch"}
    assert survey(tmp_path, {"pb_hooks/a.pb.js": "\n".join(uses)}) == [
        f"pb_hooks/a.pb.js:{line}: {name} is not supported by pcx"
        for line, name in enumerate(uses.values(), 1)
    ]


def test_the_survey_follows_require_and_skips_files_that_are_only_served(tmp_path):
    files = {
        "pb_migrations/1_a.js": "migrate((app) => require(__hooks + '/lib/a').run(app));",
        "pb_hooks/lib/a.js": "require('./b.js');",
        "pb_hooks/lib/b.js": "\napp.vacuum();",
        "pb_hooks/site/page.js": "app.start();",
    }
    assert survey(tmp_path, files) == ["pb_hooks/lib/b.js:2: app.vacuum is not supported by pcx"]


@pytest.mark.parametrize(
    "script",
    [
        "// $os.exit(1)\n/* new Command() */",
        "f('$template', \"$app.restart()\", `$os.exit ${1} $template`, /$template'/);",
        "class Command {}\nnew Command();",
        "const { Context } = require('x'); new Context();",
        "other.$template; my$os.exit(); ui.app.start(); const app = {}; app.start = 1;",
    ],
)
def test_the_survey_takes_no_text_or_own_name_for_a_use(tmp_path, script):
    assert survey(tmp_path, {"pb_hooks/a.pb.js": script}) == []


def test_the_survey_finds_nothing_in_an_app_that_runs():
    app = ROOT / "tests/differential/js/app"
    [deliberate] = unknown_globals(app / "pb_migrations", app / "pb_hooks")
    assert deliberate.endswith("pcx has no global undefinedName")
    assert unsupported_names(app / "pb_migrations", app / "pb_hooks") == []


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("a / b / c", "a / b / c"),
        ("x = /[/]'/.test(y)", "x = .test(y)"),
        ("`a ${f({ b: `c ${d}` })} e` + g", "f({ b: d }) + g"),
        ("'a\\'b' + c // d", "+ c"),
        ("`never closed", ""),
    ],
)
def test_only_code_is_left_of_a_script(script, code):
    assert " ".join(code_only(script).split()) == code
    assert len(code_only(script)) == len(script)


def test_check_reports_them_before_anything_runs(tmp_path):
    hooks = "$os.writeFile('ran', '', 0o600);\nrouterAdd('GET', '/a', (e) => new Context);"
    done = Worker(write_app(tmp_path, {"pb_hooks/a.pb.js": hooks})).run("check", check=False)
    [error] = json.loads(done.stdout)["errors"]
    assert done.returncode == 1
    assert error.endswith("a.pb.js:2: Context is not supported by pcx")
    assert not (tmp_path / "ran").exists()


def test_check_warns_of_a_global_that_no_server_has(tmp_path):
    hooks = """routerAdd("GET", "/a", (e) => {
      const { a, b: [c] } = fetch("/x"), d = /x/gi.test(`${a}`) ? setTimeout : { key: c };
      class K { static get size() { return 1e3; } method(p, ...rest) { return p?.q + rest; } }
      outer: for (const item of [d]) try { counter = typeof window; } catch (no) { new K(no); }
      return new URL(window, counter, fetch);
    });"""
    done = Worker(write_app(tmp_path, {"pb_hooks/a.pb.js": hooks})).run("check")
    assert [each.partition("a.pb.js:")[2] for each in json.loads(done.stdout)["warnings"]] == [
        "2: pcx has no global fetch",
        "2: pcx has no global setTimeout",
        "5: pcx has no global URL",
    ]

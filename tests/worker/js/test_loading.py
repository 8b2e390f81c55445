import subprocess
import sys
from datetime import UTC, datetime

import pytest

from pcx_worker import migrations
from pcx_worker.errors import StartupError
from pcx_worker.routing.dispatch import dispatch
from pcx_worker.routing.messages import Request
from pcx_worker.runtime import migration_loader, open_app
from support.worker import write_app

ADD_NOTE = """
migrate(
  (app) => app.save(new Record(app.findCollectionByNameOrId("notes"), { text: "%s" })),
  (app) => app.delete(app.findFirstRecordByData("notes", "text", "%s")),
);
"""


def adding(text):
    return ADD_NOTE % (text, text)


def test_python_and_javascript_migrations_follow_one_another(start, options):
    python = "def up(app):\n    app.create('notes', {'text': 'python'})\n"
    files = {"pb_migrations/2_a.py": python, "pb_migrations/3_b.js": adding("javascript")}
    assert start(files=files).notes() == ["python", "javascript"]

    scripted = start()
    assert scripted.notes() == ["python", "javascript"]
    app = scripted.app
    migrations.revert_last(app, options.migrations_dir, migration_loader(app, options), 1)
    assert scripted.notes() == ["python"]


def test_javascript_migrations_keep_pocketbases_order(start):
    files = {f"pb_migrations/{number}_a.js": adding(number) for number in ("9", "20")}
    assert start(files=files).notes() == ["20", "9"]


def test_a_failing_migration_names_its_line_and_takes_the_pending_ones_with_it(start, options):
    start()
    files = {
        "pb_migrations/2_good.js": adding("lost"),
        "pb_migrations/3_bad.js": "migrate((app) => {\n\n  throw new Error('not today');\n});",
    }
    with pytest.raises(StartupError, match=r"Error: not today at 3_bad\.js:3$"):
        start(files=files)
    with open_app(options) as app:
        assert app.count_records("notes") == 0
        assert migrations.applied_names(app) == ["1_notes.js"]


def test_a_call_that_fails_in_a_migration_is_placed(start):
    files = {"pb_migrations/2_bad.js": "migrate((app) => {\n app.findRecordById('nope', 'a'); });"}
    with pytest.raises(StartupError, match=r"no collection 'nope' at 2_bad\.js:2$"):
        start(files=files)


def test_a_migration_that_returns_an_error_fails(start):
    files = {"pb_migrations/2_bad.js": "migrate(() => new BadRequestError('returned'));"}
    with pytest.raises(StartupError, match="Returned"):
        start(files=files)


def test_hooks_fire_for_a_migrations_writes(start):
    hooks = "onRecordCreate((e) => { e.record.set('text', 'hooked'); e.next(); }, 'notes');"
    assert start(hooks, {"pb_migrations/2_a.js": adding("plain")}).notes() == ["hooked"]


def test_python_and_javascript_hooks_share_one_chain(start):
    python = """
        def setup(app):
            @app.on.record_create("notes")
            def mark(event):
                event.record.set("_from", "python")
                event.next()
    """
    hooks = "onRecordCreate((e) => { e.record.set('text', e.record.get('_from')); e.next(); });"
    scripted = start(hooks, {"pb_hooks/first.py": python})
    assert scripted.add_note("") == 200
    assert scripted.notes() == ["python"]


def test_files_named_as_typescript_run_too(start):
    files = {
        "pb_hooks/guard.pb.ts": "onRecordCreateRequest(() => { throw new ForbiddenError(); });",
        "pb_migrations/2_a.ts": adding("typed"),
    }
    scripted = start(files=files)
    assert (scripted.add_note("x"), scripted.notes()) == (403, ["typed"])


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ("\n\nconst = 1;", r"SyntaxError: .* at main\.pb\.js:3$"),
        ("\nnothing();", r"nothing is not defined at main\.pb\.js:2$"),
        ("\ncronAdd('x', 'often', () => {});", r"needs five parts.* at main\.pb\.js:2$"),
        ("routerAdd('GET', '/a', 5);", "could not convert 5"),
        ("routerAdd('GET', '/a', (e) => {});" * 2, "GET /a is defined twice"),
        ("require('./nothing.js');", "nothing.js was not found"),
        ("onBootstrap((e) => {\n throw new Error('no key'); });", r"no key at main\.pb\.js:2$"),
    ],
)
def test_a_mistake_in_a_hook_file_stops_the_start(start, hooks, message):
    with pytest.raises(StartupError, match=message):
        start(hooks)


def test_require_follows_nodes_rules(start):
    files = {
        "pb_hooks/a.js": "exports.early = 1; exports.seen = require('./lib/b').seen;",
        "pb_hooks/lib/b.js": "exports.seen = [require('../a.js').early, require('pack')];",
        "pb_hooks/node_modules/pack/package.json": {"main": "source/start"},
        "pb_hooks/node_modules/pack/source/start.js": "#!/usr/bin/env node\nmodule.exports = 2;",
    }
    hooks = "routerAdd('GET', '/a', (e) => e.json(200, require(`${__hooks}/a.js`).seen));"
    assert start(hooks, files).request("GET", "/a") == (200, [1, 2])


def test_a_job_runs_when_it_is_due_and_its_failure_is_logged(start, logged):
    scripted = start("""
        cronAdd("add", "5 4 * * *", () => $app.save(new Record($app.findCollectionByNameOrId("notes"))));
        cronAdd("fail", "@hourly", () => { throw new Error("broken"); });
    """)  # noqa: E501
    cron = scripted.app.cron
    for minute in (0, 5):
        for job in cron.due(int(datetime(2031, 1, 1, 4, minute, tzinfo=UTC).timestamp()) // 60):
            cron.run(job)
    assert scripted.notes() == [""]
    assert [line for line in logged if "job failed" in line and "'fail'" in line]


def test_an_app_without_javascript_never_loads_the_engine(tmp_path):
    write_app(tmp_path, {"pb_migrations/1_a.py": "def up(app): ...", "pb_hooks/a.js": "//"})
    program = (
        "import sys; from pcx_worker.cli import main; sys.argv[1:] = ['check']; main(); "
        "print([name for name in sys.modules if 'quickjs' in name or 'pcx_worker.js' in name])"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout.splitlines()[-1] == b"[]", done.stderr


def test_the_redirect_to_a_folder_stays_on_this_site(start):
    app = start("routerAdd('GET', '/{team}/{path...}', (e) => e.noContent(204));").app
    path = "/\\elsewhere.example"
    response = dispatch(app, app.router.match("GET", path), Request("GET", path))
    assert (response.status, response.headers["location"]) == (307, "/%5Celsewhere.example/")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
def test_a_script_is_read_however_an_editor_saved_it(start, options, encoding):
    script = 'routerAdd("GET", "/word", (e) => e.json(200, "café"))'
    options.hooks_dir.mkdir()
    (options.hooks_dir / "word.pb.js").write_bytes(script.encode(encoding))
    word = "caf\ufffd" if encoding == "latin-1" else "café"
    assert start().request("GET", "/word") == (200, word)

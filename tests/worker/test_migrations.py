import pytest

from pcx_worker import migrations
from pcx_worker.errors import StartupError
from pcx_worker.runtime import migration_loader
from support.worker import write_app


def creating(name, down=True):
    source = f"from pcx_worker.sdk import Collection\ndef up(app): app.save(Collection('{name}'))\n"
    return source + (f"def down(app): app.delete(app.find_collection('{name}'))\n" if down else "")


@pytest.fixture
def apply(app, options):
    def run(files):
        write_app(options.migrations_dir, files)
        return migrations.apply_pending(app, options.migrations_dir, migration_loader(app, options))

    return run


def test_migrations_apply_once_and_in_numeric_order(apply):
    files = {"10_b.py": creating("b"), "9_a.py": creating("a"), "_shared.py": ""}
    assert apply(files) == ["9_a.py", "10_b.py"]
    assert apply({}) == []


def test_a_failure_names_its_line_and_undoes_the_whole_run(app, apply):
    with pytest.raises(StartupError, match=r"2_bad\.py, line 2: ZeroDivisionError"):
        apply({"1_a.py": creating("a"), "2_bad.py": "def up(app):\n    1 / 0\n"})
    assert app.collections.get("a") is None
    assert migrations.applied_names(app) == []


def test_a_refused_field_is_named_with_its_collection(apply):
    source = """
        from pcx_worker.sdk import Collection, TextField
        def up(app):
            app.save(Collection("notes", [TextField("body", min=-1)]))
    """
    with pytest.raises(StartupError, match=r"in the collection notes, field \d is body"):
        apply({"1_notes.py": source})


def test_a_migration_rewritten_in_python_is_not_run_again(app, apply):
    app.sql("INSERT INTO _migrations VALUES ('1_a.js', 1)")
    assert apply({"1_a.py": creating("a")}) == []


def test_a_migration_can_import_a_helper_beside_it(app, apply):
    source = "from ._names import NAME\ndef up(app): app.store['name'] = NAME\n"
    apply({"_names.py": "NAME = 'x'", "1_a.py": source})
    assert app.store["name"] == "x"


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"first.py": ""}, "<number>_<name>.py"),
        ({"1_a.py": ""}, r"must define up\(app\)"),
        ({"1_a.py": "def up(:"}, "SyntaxError"),
        ({"1_a.py": "", "1_a.js": ""}, "keep one"),
    ],
)
def test_a_file_that_is_no_migration_is_named(apply, files, cause):
    with pytest.raises(StartupError, match=cause):
        apply(files)


def test_reverting_stops_whole_at_a_migration_with_no_down_step(app, options, apply):
    apply({"1_a.py": creating("a", down=False), "2_b.py": creating("b")})
    load = migration_loader(app, options)
    with pytest.raises(StartupError, match="no down step"):
        migrations.revert_last(app, options.migrations_dir, load, 2)
    assert migrations.revert_last(app, options.migrations_dir, load, 1) == ["2_b.py"]
    assert app.collections.get("b") is None

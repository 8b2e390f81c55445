import pytest

from pcx_supervisor.releases.migrations import altered_migrations
from support.worker import write_app

PY, JS = "def up(app):\n    allow(app, 'a')\n", "migrate((app) => {\n  allow('a')\n})\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"1_a.py": PY, "2_b.js": JS, "3_new.py": PY.replace("'a'", "'b'")}, []),
        ({"1_a.py": '# why\r\ndef up(app): allow(app, "a")', "2_b.js": f"\ufeff{JS}\r\n"}, []),
        ({"1_a.py": PY, "2_b.py": "def up(app): pass"}, []),
        ({"1_a.py": PY.replace("'a'", "'b'"), "2_b.js": JS}, ["1_a.py was edited"]),
        ({"1_a.py": "def up(", "2_b.js": JS.replace("'a'", "''")}, ["1_a.py was", "2_b.js was"]),
        ({"3_a.py": PY, "2_b.js": JS}, ["3_a.py was applied as 1_a.py"]),
    ],
    ids=["added", "formatted", "ported", "edited", "both", "renamed"],
)
def test_only_a_change_of_applied_code_is_named(tmp_path, files, expected):
    write_app(tmp_path / "old/pb_migrations", {"1_a.py": PY, "2_b.js": JS})
    write_app(tmp_path / "new/pb_migrations", files)
    found = altered_migrations(tmp_path / "old", tmp_path / "new")
    assert len(found) == len(expected)
    assert all(part in line for part, line in zip(expected, found, strict=True))

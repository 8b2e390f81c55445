"""`check` and a real start, on real apps with one mistake each."""

import json
import shutil

import pytest

from support.deployment import Deployment

JAVASCRIPT = """
routerAdd("GET", "/x", (e) => {
  $os.cmd("ls");
  $app.noSuchMethod();
});
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("check")) as site:
        site.defaults["backoff"] = {"initial": "1h", "max": "1h"}
        for name in ("sound", "hook", "config", "leaky", "script", "secret", "pinned"):
            site.add_scaffold(name)
        (site.source("hook") / "pb_hooks/typo.py").write_text("def setup(app):\n    app.nonsense\n")
        edit_config(site, "config", timeoutMS=5)
        filters = {"notes": "created_by != ''", "user_directory": "1", "audit_log": "1"}
        tables = {table: ["id"] for table in filters} | {"notes": ["id", "created_by"]}
        edit_config(site, "leaky", tables=tables, snapshot={"filters": filters})
        (site.source("script") / "pb_hooks/main.pb.js").write_text(JAVASCRIPT)
        (site.source("pinned") / "POCKETCONTEXT_VERSION").write_text("0.0.1")
        site.apps["secret"]["env_file"] = "none.env"
        site.save()
        site.checked = site.cli("check")
        yield site


def edit_config(site, name, **keys):
    file = site.source(name) / "pocketcontext.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


def said_of(site, name):
    return "\n".join(line for line in site.checked.out.splitlines() if line.startswith(f"{name}: "))


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("sound", ["sound: ok"]),
        ("hook", ["error: ", "apps/hook/pb_hooks/typo.py", "nonsense"]),
        ("config", ["error: ", "apps/config/pocketcontext.json", "timeoutMS", "timeoutMs"]),
        ("leaky", ["warning: notes: its filter gives every account the same rows"]),
        ("script", ["error: ", "main.pb.js:4", "noSuchMethod"]),
        ("secret", ["error: ", "apps.secret.env_file", "none.env does not exist"]),
        ("pinned", ["warning: POCKETCONTEXT_VERSION is '0.0.1'"]),
    ],
)
def test_check_names_each_apps_mistake_in_its_source(site, name, phrases):
    assert [phrase for phrase in phrases if phrase not in said_of(site, name)] == [], said_of(
        site, name
    )


def test_check_fails_on_errors_only_and_leaves_nothing_behind(site):
    assert (site.checked.status, "Traceback" in site.checked.out) == (1, False)
    assert not site.state.exists()
    assert site.cli("check", "pinned").status == 0


def test_a_bad_hook_or_config_holds_back_its_own_app_until_it_is_mended(site):
    site.apps = {name: site.apps[name] for name in ("hook", "config", "sound")}
    site.save()
    site.launch()
    assert site.get("sound", "/api/health")
    assert "apps/hook/pb_hooks/typo.py" in site.wait_for("hook", "backoff")["reason"]
    assert "apps/config/pocketcontext.json" in site.wait_for("config", "backoff")["reason"]
    shutil.move(site.source("hook") / "pb_hooks/typo.py", site.root)
    assert "hook is ready" in site.do("start", "hook")

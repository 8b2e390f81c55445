"""Google login from apps.toml to the token, under a real supervisor."""

import psutil

from support.auth_app import DOMAIN, new_email
from support.deployment import Deployment, fact_of
from support.worker import write_app

USERS = "/api/collections/users/"
CONTEXT = {"authCollection": "users", "tables": {"notes": []}}
MIGRATION = """
from pcx_worker.sdk import Collection

def up(app):
    app.save(Collection("notes"))
    users = app.find_collection("users")
    users.update({options!r})
    app.save(users)
"""


def test_each_app_has_its_own_client_and_shows_its_secret_nowhere(tmp_path, provider):
    clients = {"tasks": provider.strict_client, "deals": ("deals-client", "deals-secret-6604")}
    migration = MIGRATION.format(options={"oauth2": {"providers": [provider.options()]}})
    files = {"pb_migrations/1_provider.py": migration, "pocketcontext.json": CONTEXT}
    provider.add_user(email := new_email(), email=email, hd=DOMAIN)
    with Deployment(tmp_path) as site:
        for name, (client_id, secret) in clients.items():
            write_app(site.source(name), files)
            site.config.with_name(f"{name}.secret").write_text(f"{secret}\n")
            google = {"client_id": client_id, "client_secret_file": f"{name}.secret"}
            site.add(
                name, google=google | ({"workspace_domain": DOMAIN} if name == "tasks" else {})
            )
        site.launch()
        workers = {name: psutil.Process(site.wait_for(name, "ready")["pid"]) for name in clients}

        def log_in(name):
            invitation = site.get(name, USERS + "auth-methods")["oauth2"]["providers"][0]
            assert f"client_id={clients[name][0]}&" in invitation["authURL"]
            body = provider.login_body(invitation, email)
            return site.http(name, USERS + "auth-with-oauth2", body)

        status, login = log_in("tasks")
        assert status == 200
        assert site.http("deals", USERS + "auth-refresh", {}, token=login["token"])[0] == 401
        assert log_in("deals")[0] == 403
        site.do("account", "deals", "add", email)
        assert log_in("deals")[0] == 200

        family = psutil.Process(site.process.pid).children(recursive=True)
        shown = site.do("status", "--json") + str([fact_of(each, "cmdline") for each in family])
        for name, other in (("tasks", "deals"), ("deals", "tasks")):
            assert clients[name][1] not in shown + str(workers[other].environ())
    written = (path for path in (site.log_file, *site.state.rglob("*")) if path.is_file())
    everything = b"".join(path.read_bytes() for path in written)
    assert not [secret for _, secret in clients.values() if secret.encode() in everything]

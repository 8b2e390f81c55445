import pytest

from pcx_worker.errors import OperationError, StartupError
from pcx_worker.records.schema.changes import save_collection
from pcx_worker.runtime import open_app, open_runtime
from support.worker import write_app

CLIENT = {"clientId": "id", "clientSecret": "secret"}
LACKING = [
    ({"mfa": {"enabled": True}, "otp": {"enabled": True}}, "MFA"),
    ({"oauth2": {"enabled": True, "providers": [{"name": "github", **CLIENT}]}}, "github"),
    (
        {
            "oauth2": {
                "enabled": True,
                "providers": [{"name": "oidc", "extra": {"jwksURL": "x"}, **CLIENT}],
            }
        },
        "jwksURL",
    ),
]


@pytest.mark.parametrize(("change", "name"), LACKING)
def test_a_login_method_that_pcx_lacks_is_neither_saved_nor_ignored(options, change, name):
    with open_app(options) as app:
        users = app.find_collection("users")
        users.update(change)
        with pytest.raises(OperationError, match=name):
            app.save(users)
        with pytest.raises(OperationError, match=name):
            app.import_collections([users.export_with_secrets()])
        assert app.find_collection("users").export() != users.export()
        save_collection(app, users)
    with pytest.raises(StartupError, match=f"{name}.* in the collection users"):
        open_runtime(options)


def test_a_migration_that_turns_mfa_on_leaves_data_that_opens(options, tmp_path):
    migration = """
        def up(app):
            users = app.find_collection("users")
            users.mfa.enabled = True
            app.save(users)
    """
    write_app(tmp_path, {"pb_migrations/1_mfa.py": migration})
    with pytest.raises(StartupError, match=r"1_mfa\.py.*MFA"):
        open_runtime(options)
    with open_app(options) as app:
        assert not app.find_collection("users").mfa.enabled

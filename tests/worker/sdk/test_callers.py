"""The conventions bind every caller that a hand-written API rule lets in."""

import pytest

from pcx_worker.sdk.testing import refused, start_app  # noqa: F401
from support.worker import write_app

FILES = {
    "pocketcontext.json": {"authCollection": "users", "tables": {"notes": []}},
    "pb_migrations/1_notes.py": """
        from pcx_worker.sdk import BoolField, Collection
        from pcx_worker.sdk import conventions as c

        def up(app):
            c.create_accounts(app)
            app.save(Collection("partners", type="auth"))
            fields = [BoolField("pinned"), c.account_field("owner", "")]
            app.save(Collection("notes", fields, create_rule=""))
    """,
    "pb_hooks/notes.py": """
        from pcx_worker.sdk import conventions as c

        def setup(app):
            c.accounts(app)
            c.owned(app, "notes")
            c.guard(app, "notes")(lambda write: c.permit(not write.record["pinned"], "No pins"))
            app.route("GET", "/api/typo")(lambda e: e.jsno(200, {}))
    """,
}


@pytest.fixture(scope="module")
def served(start_app, tmp_path_factory):  # noqa: F811
    return start_app(write_app(tmp_path_factory.mktemp("open"), FILES))


@pytest.fixture(params=["guest", "partner"])
def outsider(request, served):
    if request.param == "guest":
        return served.guest
    email, password = f"{request.node.originalname[:20]}@example.com", "long-enough-1"
    served.superuser.create("partners", email=email, password=password, passwordConfirm=password)
    return served.login(email, password, collection="partners")


def test_a_guard_binds_a_caller_without_an_account(served, outsider):
    with refused(403, "No pins"):
        outsider.create("notes", pinned=True)
    assert served.superuser.create("notes", pinned=True)


def test_nobody_without_an_account_writes_as_one(served, outsider):
    ada = served.account("ada")
    with refused(400, "your own account"):
        outsider.create("notes", owner=ada.id)
    assert outsider.create("notes")["owner"] == ""
    assert served.superuser.create("notes", owner=ada.id)["owner"] == ada.id


def test_a_test_that_meets_a_500_is_shown_its_cause(served, capsys):
    with refused(500):
        served.guest.call("GET", "/api/typo")
    assert "has no attribute 'jsno'" in capsys.readouterr().err

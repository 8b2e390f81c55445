"""A restore gives back no access that was taken away after its backup."""

import shutil
import time
from contextlib import contextmanager

import pytest

from pcx_worker.access import tokens
from pcx_worker.access.disabled import is_disabled
from pcx_worker.auth.accounts import Accounts
from pcx_worker.options import Options
from pcx_worker.runtime import open_app
from pcx_worker.sdk import BoolField
from support.lifecycle_app import ADA, query


@contextmanager
def opened(notes):
    """The app, its accounts and Ada's."""
    time.sleep(0.002)  # Timestamps are in milliseconds.
    nowhere = notes.folder / "none"
    with open_app(Options(notes.data, nowhere, nowhere, nowhere, None)) as app:
        accounts = Accounts(app, "users")
        yield app, accounts, accounts.get(ADA["identity"])


def issue(notes):
    with opened(notes) as (_, accounts, ada):
        return accounts.issue_token(ada, 1000)["token"]


def works(notes, token):
    with opened(notes) as (app, _, _):
        return tokens.identify(app, token, "auth") is not None


def back_up(notes):
    return notes.do("backup")["backup"]["id"]


def rotate_secret(app, accounts, ada):
    users = app.find_collection("users")
    users.auth_token.secret = "s" * 50
    app.save(users)


ENDINGS = {
    "disable": lambda app, accounts, ada: accounts.disable(ada),
    "revoke": lambda app, accounts, ada: accounts.revoke(ada),
    "password": lambda app, accounts, ada: accounts.set_password(ada, "another password"),
    "delete": lambda app, accounts, ada: app.delete(ada),
    "secret": rotate_secret,
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_token_that_was_ended_stays_so(notes, ending):
    token, backup = issue(notes), back_up(notes)
    with opened(notes) as parts:
        ENDINGS[ending](*parts)
    notes.do("restore", backup, "--yes")
    assert not works(notes, token)
    with opened(notes) as (app, _, ada):
        assert is_disabled(app, ada) == (ending in ("disable", "delete"))
        assert ada.check_password(ADA["password"]) == (ending != "password")


def test_a_token_that_was_issued_after_the_revocation_goes_on(notes):
    backup = back_up(notes)
    with opened(notes) as (_, accounts, ada):
        accounts.revoke(ada)
    token = issue(notes)
    notes.do("restore", backup, "--yes")
    assert works(notes, token)


def test_a_disabled_field_stays_set_in_a_schema_from_before_and_after_it(notes):
    before = back_up(notes)
    with opened(notes) as (app, _, _):
        users = app.find_collection("users")
        users.add_fields(BoolField("disabled"))
        app.save(users)
    after = back_up(notes)
    with opened(notes) as (_, accounts, ada):
        accounts.disable(ada)
    for backup in (before, after):
        notes.do("restore", backup, "--yes")
        with opened(notes) as (app, _, ada):
            assert is_disabled(app, ada)
    assert query(notes.data, "SELECT disabled FROM users") == [(1,)]


def test_with_the_database_gone_newer_backups_tell_and_older_data_revives_nothing(notes, tmp_path):
    token, first = issue(notes), back_up(notes)
    with opened(notes) as (_, accounts, ada):
        accounts.revoke(ada)
    second = back_up(notes)
    (notes.data / "data.db").unlink()
    notes.do("restore", first, "--yes")
    assert not works(notes, token)
    (notes.data / "data.db").write_bytes(
        (notes.folder / "pb_backups" / first / "data.db").read_bytes()
    )
    notes.do("restore", second, "--yes")
    assert not works(notes, token)


def test_a_new_hosts_empty_database_ends_no_token(notes):
    token, backup = issue(notes), back_up(notes)
    shutil.rmtree(notes.data)
    notes.run("migrate", "up").check_returncode()
    assert not works(notes, token)
    notes.do("restore", backup, "--yes")
    assert works(notes, token)

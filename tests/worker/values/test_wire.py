from dataclasses import dataclass

import msgspec
import pytest

from pcx_worker.values.wire import decode_json, encode_json, encode_stored, to_plain

SECRET = "not-for-clients-" * 3


@dataclass
class Report:
    about: object


class Envelope(msgspec.Struct, rename="camel"):
    the_content: object


@pytest.fixture
def holders(app):
    users, settings = app.find_collection("users"), app.settings.copy()
    users.update({"oauth2": {"providers": [{"name": "oidc", "clientSecret": SECRET}]}})
    users.auth_token.secret = settings.smtp.password = settings.backups.s3.secret = SECRET
    return users, settings, users.auth_token, users.oauth2, settings.smtp, settings.backups


@pytest.mark.parametrize("write", [encode_json, encode_stored, to_plain])
def test_collections_and_settings_are_written_without_their_secrets(app, holders, write):
    for holder in holders:
        record = app.new_record("users", {"_extra": holder})
        record.export_custom = True
        for value in (holder, {"a": [(holder,)]}, Report(holder), Envelope(holder), record):
            assert SECRET not in str(write(value))


def test_they_take_the_form_that_the_api_shows_and_other_values_stay(holders):
    users, settings = holders[:2]
    own = {"password": "a", "secret": [1], "report": Report(None), "envelope": Envelope(2)}
    assert decode_json(encode_json([users, settings, own])) == [
        users.export(),
        settings.export(),
        msgspec.to_builtins(own),
    ]

"""Which fields the page is told to leave out of its forms."""

import json

import pytest

from pcx_worker.config import parse_config
from pcx_worker.errors import StartupError
from pcx_worker.pages.info import _describe, check_server_set_fields
from pcx_worker.sdk import Collection, TextField


@pytest.fixture
def notes(app):
    fields = [TextField(name, help="Set by the server.") for name in ("owner", "unexposed")]
    app.save(Collection(name="notes", fields=[TextField("title"), *fields]))
    return app.find_collection("notes")


def config_with(listed):
    tables = {"notes": ["id", "title", "owner"]}
    config = {"authCollection": "users", "tables": tables, "serverSetFields": listed}
    return parse_config(json.dumps(config).encode())


@pytest.mark.parametrize(
    ("listed", "left_out"),
    [(None, ["owner"]), ({}, []), ({"notes": ["title", "unexposed"]}, ["title"])],
)
def test_help_text_decides_only_without_the_key(notes, listed, left_out):
    assert _describe(config_with(listed), "notes", notes)["serverSet"] == left_out


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ({"note": []}, "serverSetFields.note: no such entry in tables"),
        ({"notes": ["ownr"]}, 'notes has no field "ownr". Did you mean "owner"'),
    ],
)
def test_a_misspelt_name_stops_the_start(app, notes, listed, message):
    with pytest.raises(StartupError, match=message):
        check_server_set_fields(app, config_with(listed))

"""`@expected`, by which a form's edit cannot overwrite another's."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.filtered_app import create


@pytest.mark.parametrize(("table", "name"), [("folders", "name"), ("notes", "title")])
def test_of_edits_from_one_value_only_one_is_saved(filtered_app, table, name):
    alice = filtered_app.newcomer()
    path = f"/api/collections/{table}/records/{create(alice, table, **{name: 'old'})['id']}"

    def edit(value):
        body = {name: value, "@expected": {name: "old"}}
        return alice.patch(path, json=body, headers={"X-Context-Strict": "1"}).status_code

    with ThreadPoolExecutor(4) as pool:
        statuses = dict(zip("abcd", pool.map(edit, "abcd"), strict=True))
    assert sorted(statuses.values()) == [200, 409, 409, 409]
    assert statuses[alice.get(path).json()[name]] == 200


@pytest.mark.parametrize("expected", [{"secret": ""}, {"titel": "One"}, ["title"]])
def test_only_a_visible_field_is_compared(filtered_app, expected):
    alice = filtered_app.newcomer()
    path = f"/api/collections/notes/records/{create(alice, title='One')['id']}"
    assert alice.patch(path, json={"@expected": expected}).status_code == 400

def test_a_grant_is_added_used_listed_and_revoked(pcx, alice, monkeypatch):
    token = pcx("grants", "add", "Filing", "--scope", "write:folders", "--days", 2).out.strip()
    with monkeypatch.context() as as_assistant:
        as_assistant.setenv("PCX_TOKEN", token)
        assert pcx("whoami").json["id"] == alice.id
        pcx("create", "folders", {"name": "Inbox"})
        assert "write:notes" in pcx("create", "notes", {"title": "One"}, status=1).err
        assert "own login" in pcx("grants", "add", "More", status=1).err
    (made,) = pcx("grants").json["items"]
    assert f"{made['id']},Filing,read write:folders" in pcx("grants", "--csv").out
    pcx("grants", "revoke", made["id"])
    monkeypatch.setenv("PCX_TOKEN", token)
    assert "revoked" in pcx("schema", status=1).err


def test_mistakes_are_named(pcx, alice):
    assert "grants add LABEL" in pcx("grants", "add", status=2).err
    assert "--scope" in pcx("grants", "--scope", "write", status=2).err
    assert "not a scope" in pcx("grants", "add", "One", "--scope", "all", status=1).err
    assert "no grant" in pcx("grants", "revoke", "unknown", status=1).err

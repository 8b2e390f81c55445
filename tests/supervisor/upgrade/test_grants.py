"""Assistants connect and refresh while an upgrade holds writes, and a rollback revives no grant."""

import json

from support.grants import Assistant, works
from support.upgrade_deployment import PARK, NotesSite


def test_grants_across_an_upgrade_and_a_rollback(tmp_path_factory):
    with NotesSite(tmp_path_factory) as site, site.client as http:
        site.serve()
        email, account = "grace@example.com", ("account", "notes")
        login = site.sign_up("notes", email)
        token = site.do(*account, "token", email, "--label", "Nightly", "--scope", "read").strip()
        site.next_release(*PARK)
        upgrade = site.later("upgrade", "notes")
        site.await_parked()
        assistant = Assistant(http)
        tokens = assistant.refresh(assistant.connect(login)).json()
        assert works(http, tokens["access_token"])
        site.unpark()
        assert upgrade.result()[0] == 0
        tokens = assistant.refresh(tokens).json()
        assert works(http, token)
        nightly, _ = json.loads(site.do(*account, "grants", "--json"))["grants"]
        site.do(*account, "revoke", email, "--grant", nightly["id"])
        site.do("rollback", "notes", "--yes")
        assert not works(http, token)
        assert works(http, assistant.refresh(tokens).json()["access_token"])
        assert "Assistant" in site.do(*account, "grants", email)

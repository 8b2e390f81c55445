"""Notes in an app's history what `account` has done. No entry holds a password, token or link."""

from typing import Any

from pcx_supervisor.logs.history import History

_VERBS = {
    "add": "added",
    "invite": "invited",
    "token": "made a token for",
    "revoke": "voided the tokens and grants of",
    "disable": "disabled",
    "enable": "enabled",
}


def record(history: History, action: str, printed: Any) -> None:
    if action not in _VERBS or not isinstance(printed, dict):
        return
    for result in printed.get("results", [printed]):
        if "error" in result or "email" not in result:
            continue
        verb = _VERBS[action]
        if grant := result.get("grant"):
            verb = (
                f"made the grant {grant} for"
                if action == "token"
                else f"ended the grant {grant} of"
            )
        whom = "the superuser " * (result.get("collection") == "_superusers") + result["email"]
        history.add("account", f"{verb} {whom}", action=action, email=result["email"])

"""The command mcp-config, which writes each MCP client's own format."""

import json
import re
from argparse import Namespace
from typing import Any
from urllib.parse import urlsplit

from pcx_client import session
from pcx_client.commands import Commands
from pcx_client.errors import UsageError
from pcx_client.output import print_json, say

_CONFIG_FILES = {
    "claude-code": ".mcp.json",
    "cursor": ".cursor/mcp.json",
    "vscode": ".vscode/mcp.json",
    "codex": "~/.codex/config.toml",
}
# These take no file and no token: they are given the address, and sign in by themselves.
_CONNECTORS = ("claude-desktop", "chatgpt")
_VARIABLES = {"claude-code": "${%s}", "cursor": "${env:%s}", "vscode": "${input:%s}"}


def register(commands: Commands) -> None:
    parser = commands.add("mcp-config", mcp_config)
    parser.add_argument(
        "--client", choices=[*_CONFIG_FILES, *_CONNECTORS], help="default: claude-code"
    )
    parser.add_argument("--name", help="the server's name in the config (default: the app's)")
    parser.add_argument("--token-env", metavar="VAR", help="name a variable in place of the token")


def mcp_config(args: Namespace) -> None:
    """Print the config that connects an MCP client to the app."""
    url, client, variable = session.chosen_url(args), args.client or "claude-code", args.token_env
    if client in _CONNECTORS:
        if variable:
            raise UsageError(f"{client} takes no token, so leave out --token-env")
        say("Add a custom connector with this address, which its maker's servers must reach.")
        print(f"{url}/mcp")
        return
    token = ""
    if not variable:
        server = session.connect(args)
        token = server.token
        say(f"This config holds your token, valid until {server.expiry}. Keep it private.")
    title = session.app_info(url).get("name") or urlsplit(url).netloc
    name = args.name or re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-") or "pcx"
    if args.client:
        say(f"Add this to {_CONFIG_FILES[client]}.")
    if client == "codex":
        print(_as_toml(name, f"{url}/mcp", token, variable))
    else:
        print_json(_as_json(client, name, f"{url}/mcp", token, variable))


def _as_json(client: str, name: str, url: str, token: str, variable: str | None) -> dict[str, Any]:
    bearer = f"Bearer {_VARIABLES[client] % variable if variable else token}"
    entry = {"url": url, "headers": {"Authorization": bearer}}
    if client == "cursor":
        return {"mcpServers": {name: entry}}
    servers = {name: {"type": "http", **entry}}
    if client == "claude-code":
        return {"mcpServers": servers}
    prompt = {"type": "promptString", "id": variable, "description": f"Token for {name}"}
    return {"servers": servers} | ({"inputs": [prompt | {"password": True}]} if variable else {})


def _as_toml(name: str, url: str, token: str, variable: str | None) -> str:
    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)  # TOML's escapes include JSON's

    if variable:
        credential = f"bearer_token_env_var = {quoted(variable)}"
    else:
        credential = f"http_headers = {{ Authorization = {quoted(f'Bearer {token}')} }}"
    return f"[mcp_servers.{quoted(name)}]\nurl = {quoted(url)}\n{credential}"

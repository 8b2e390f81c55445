import tomllib


def config(pcx, client, *words):
    return pcx("mcp-config", "--client", client, "--name", "my.notes", *words)


def test_each_client_gets_its_own_way_to_name_a_variable(pcx, alice, filtered_app):
    url, variable = f"{filtered_app.url}/mcp", ("--token-env", "T")
    assert config(pcx, "cursor", *variable).json == {
        "mcpServers": {"my.notes": {"url": url, "headers": {"Authorization": "Bearer ${env:T}"}}}
    }
    code = config(pcx, "vscode", *variable).json
    assert code["servers"]["my.notes"]["headers"] == {"Authorization": "Bearer ${input:T}"}
    assert [(each["id"], each["password"]) for each in code["inputs"]] == [("T", True)]
    assert tomllib.loads(config(pcx, "codex", *variable).out) == {
        "mcp_servers": {"my.notes": {"url": url, "bearer_token_env_var": "T"}}
    }


def test_a_file_gets_the_token_and_a_connector_only_the_address(pcx, alice, filtered_app):
    entry = tomllib.loads(config(pcx, "codex").out)["mcp_servers"]["my.notes"]
    assert entry["http_headers"] == {"Authorization": f"Bearer {alice.token}"}
    assert config(pcx, "claude-desktop").out == f"{filtered_app.url}/mcp\n"

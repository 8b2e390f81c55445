"""Answers each method of MCP: the handshake, tools, resources and prompts."""

from functools import cached_property
from typing import Any

from pcx_worker import __version__
from pcx_worker.access.caller import Caller
from pcx_worker.api.mcp import file_tools, protocol, tools
from pcx_worker.api.mcp.api import Api, file_fields
from pcx_worker.api.mcp.protocol import Message, RpcError
from pcx_worker.api.mcp.skill import Skill, find_skills, instructions
from pcx_worker.api.mcp.tools import Tool
from pcx_worker.config.model import ContextConfig
from pcx_worker.pages.info import app_name
from pcx_worker.routing.scoping import permits, require_scope
from pcx_worker.runtime import Runtime

TOOLS: dict[str, type[Tool]] = {
    tool.name: tool
    for tool in (
        *(tools.Schema, tools.Query, tools.Search, tools.GetRecord, file_tools.ReadFile),
        *(tools.Changes, tools.CreateRecord, tools.UpdateRecord, tools.DeleteRecord),
        *(tools.Batch, tools.Bulk, file_tools.UploadFile, tools.Undo),
    )
}
_CACHING = {"ttlMs": 60_000, "cacheScope": "private"}
_MARKDOWN = "text/markdown"


class Methods:
    """One app's MCP server, apart from its transport."""

    def __init__(self, runtime: Runtime, config: ContextConfig) -> None:
        self._runtime = runtime
        self._config = config

    def result_of(self, api: Api, message: Message, *, stateless: bool) -> dict[str, Any]:
        result = self._answer(api, message, stateless)
        if not stateless:
            return result
        caching = {} if message.method in ("tools/call", "prompts/get") else _CACHING
        meta = {protocol.SERVER_INFO_KEY: self._server_info()}
        return result | caching | {"resultType": "complete", "_meta": meta}

    def _answer(self, api: Api, message: Message, stateless: bool) -> dict[str, Any]:
        params = message.params
        match message.method, stateless:
            case "tools/call", _:
                tool = self._tool_named(params.get("name"))
                # HTTP's 403, on which a client can ask the person for a wider grant.
                require_scope(api.caller, tool.action)
                return tool.call(api, params.get("arguments"))
            case "tools/list", _:
                return {"tools": [tools.describe(tool) for tool in self._usable_by(api.caller)]}
            case "resources/list", _:
                listed = [
                    _entry(each) | {"uri": each.uri, "mimeType": _MARKDOWN} for each in self._skills
                ]
                return {"resources": listed}
            case "resources/templates/list", _:
                return {"resourceTemplates": []}
            case "resources/read", _:
                code = protocol.INVALID_PARAMS if stateless else protocol.RESOURCE_NOT_FOUND
                skill = self._skill_with("uri", params.get("uri"), code)
                return {"contents": [{"uri": skill.uri, "mimeType": _MARKDOWN, "text": skill.text}]}
            case "prompts/list", _:
                return {"prompts": [_entry(skill) for skill in self._skills]}
            case "prompts/get", _:
                skill = self._skill_with("name", params.get("name"), protocol.INVALID_PARAMS)
                said = {"role": "user", "content": {"type": "text", "text": skill.prompt}}
                return {"description": skill.description, "messages": [said]}
            case "server/discover", True:
                return self._offer(api.caller) | {"supportedVersions": protocol.REVISIONS}
            case "initialize", False:
                asked, known = params.get("protocolVersion"), protocol.HANDSHAKE_REVISIONS
                revision = asked if asked in known else known[0]
                agreed = {"protocolVersion": revision, "serverInfo": self._server_info()}
                return self._offer(api.caller) | agreed
            case "ping", False:
                return {}
        # To a client of the older revisions, 404 would mean that its session has ended.
        problem = f"Unknown method {message.method[:100]}"
        raise RpcError(protocol.METHOD_NOT_FOUND, problem, status=404 if stateless else 200)

    @cached_property
    def _skills(self) -> list[Skill]:
        config_file = self._runtime.options.context_config
        return find_skills(config_file.parent) if config_file else []

    def _skill_with(self, key: str, value: object, code: int) -> Skill:
        for skill in self._skills:
            if getattr(skill, key) == value:
                return skill
        known = ", ".join(getattr(skill, key) for skill in self._skills) or "none"
        raise RpcError(code, f"Unknown {key}; this app has {known}", status=200)

    def _offer(self, caller: Caller) -> dict[str, Any]:
        offered = ("tools", "resources", "prompts") if self._skills else ("tools",)
        return {
            "capabilities": {name: {} for name in offered},
            "instructions": instructions(self._config, caller, self._skills),
        }

    def _offered(self) -> list[type[Tool]]:
        has_files = bool(file_fields(self._runtime))
        needs: dict[type[Tool], bool] = {
            tools.Search: self._config.search is not None,
            tools.Batch: self._runtime.app.settings.batch.enabled,
            file_tools.ReadFile: has_files,
            file_tools.UploadFile: has_files,
        }
        return [tool for tool in TOOLS.values() if needs.get(tool, True)]

    def _usable_by(self, caller: Caller) -> list[type[Tool]]:
        may_upload = any(map(caller.may_write, file_fields(self._runtime)))
        return [
            tool
            for tool in self._offered()
            if permits(caller, tool.action) and (may_upload or tool is not file_tools.UploadFile)
        ]

    def _tool_named(self, name: object) -> type[Tool]:
        for tool in self._offered():
            if tool.name == name:
                return tool
        problem = f"Unknown tool; the tools are {', '.join(tool.name for tool in self._offered())}"
        raise RpcError(protocol.INVALID_PARAMS, problem, status=200)

    def _server_info(self) -> dict[str, str]:
        return {"name": "pcx", "title": app_name(self._runtime.app), "version": __version__}


def _entry(skill: Skill) -> dict[str, str]:
    return {"name": skill.name, "description": skill.description}

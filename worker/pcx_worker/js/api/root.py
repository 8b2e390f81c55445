"""The object through which the prelude reaches Python: globals, modules and the console."""

import base64
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pcx_worker.errors import OperationError
from pcx_worker.js.api.constructors import CONSTRUCTORS, UNSUPPORTED_CONSTRUCTORS
from pcx_worker.js.api.files import FileMaker
from pcx_worker.js.api.functions import Functions, HookFileFunctions
from pcx_worker.js.api.hooks import GLOBAL_HOOKS, UNSUPPORTED_HOOKS
from pcx_worker.js.api.http_client import Http
from pcx_worker.js.api.mail import Mails
from pcx_worker.js.api.routes.middleware import Apis
from pcx_worker.js.engine import modules
from pcx_worker.js.engine.errors import ArgumentError, UnsupportedError
from pcx_worker.js.engine.host import Host, members
from pcx_worker.js.engine.vm import Function, as_handler
from pcx_worker.js.stdlib.security import Security
from pcx_worker.js.stdlib.sql import Dbx
from pcx_worker.js.stdlib.system import FilePath, Os
from pcx_worker.js.stdlib.templates import Templates
from pcx_worker.log import log

_PLAIN_NAMESPACES: tuple[type[Host], ...] = (Apis, Dbx, FilePath, Os, Security, Templates)
_APP_NAMESPACES: tuple[type[Host], ...] = (FileMaker, Http, Mails)
NAMESPACES = {kind.js_label: kind for kind in (*_PLAIN_NAMESPACES, *_APP_NAMESPACES)}


class Root(Host):
    js_expected = (OSError, ValueError)

    def __init__(self, functions: Functions, hooks_dir: Path) -> None:
        self.functions = functions
        self.view = functions.view
        self.hooks_dir = os.path.abspath(hooks_dir)  # noqa: PTH100 - Go resolves no link here

    def global_names(self) -> dict[str, list[str]]:
        binds = isinstance(self.functions, HookFileFunctions)
        return {
            "constructors": [*CONSTRUCTORS, *UNSUPPORTED_CONSTRUCTORS],
            "objects": ["$app", "__hooks", *NAMESPACES],
            "functions": list(members(type(self.functions)).methods),
            "hooks": [*GLOBAL_HOOKS, *UNSUPPORTED_HOOKS] if binds else [],
        }

    def global_functions(self) -> Host:
        return self.functions

    def global_object(self, name: str) -> object:
        if name in NAMESPACES:
            create: Callable[..., Host] = NAMESPACES[name]
            arguments = [self.view.app] if create in _APP_NAMESPACES else []
            return create(*arguments)
        return self.view if name == "$app" else self.hooks_dir

    def construct(self, name: str, arguments: list[Any]) -> object:
        if name not in CONSTRUCTORS:
            raise UnsupportedError(name)
        return CONSTRUCTORS[name].call(self.view.app, arguments)

    def bind_hook(self, name: str, handler: Function | str, *collections: str) -> None:
        self.view.js_hook(name, collections).js_bind(as_handler(handler))

    def is_error(self, value: Any) -> bool:
        return isinstance(value, BaseException)

    def report_promise(self, rethrow: Function) -> None:
        """Warns that a handler returned a promise, and raises its error if it is rejected."""
        log.warning("a JavaScript handler must not be async or return a promise")
        rethrow.vm.run_jobs()
        rethrow()

    def resolve_module(self, request: str, folder: str) -> str:
        if found := modules.find(request, Path(folder) if folder else Path.cwd()):
            return str(found)
        raise OperationError(f"Invalid module: {request} was not found")

    def read_module(self, path: str) -> str:
        return modules.read(Path(path))

    def print(self, level: str, text: str) -> None:
        write = {"warn": log.warning, "error": log.error}.get(level, log.info)
        write(text, source="console")

    def zone_name(self, seconds: int) -> str:
        return time.localtime(seconds).tm_zone

    def environment(self) -> dict[str, str]:
        return {
            name.decode(errors="replace"): value.decode(errors="replace")
            for name, value in os.environb.items()
        }

    def decode_text(self, text: str, encoding: str) -> bytes:
        """Decodes text for `Buffer.from`, skipping characters that are not of the encoding."""
        match encoding.lower():
            case "hex":
                return bytes.fromhex(re.findall(r"^(?:[0-9a-fA-F]{2})*", text)[0])
            case "base64" | "base64url":
                digits = re.sub(r"[^A-Za-z0-9+/_-]", "", text)
                whole = digits[:-1] if len(digits) % 4 == 1 else digits
                return base64.urlsafe_b64decode(whole + "==")
        return text.encode()

    def encode_text(self, content: bytes, encoding: str) -> str:
        match encoding.lower():
            case "" | "utf8" | "utf-8":
                return content.decode(errors="replace")
            case "hex":
                return content.hex()
            case "base64":
                return base64.b64encode(content).decode()
            case "base64url":
                return base64.urlsafe_b64encode(content).decode().rstrip("=")
        raise ArgumentError(f"Unknown encoding: {encoding}")

"""One QuickJS runtime: calls into it, and the calls that it makes back."""

import re
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

# The `quickjs` package around this module starts a thread when imported, and adds nothing we use.
import _quickjs

from pcx_worker.errors import OperationError
from pcx_worker.js.engine import native, sources, syntax
from pcx_worker.js.engine.binary import keeping_originals
from pcx_worker.js.engine.codec import RETHROW, THROW, Codec, Plain, dumps, loads
from pcx_worker.js.engine.errors import (
    ArgumentError,
    RunawayError,
    ScriptError,
    UnsupportedError,
    as_operation_error,
    record_location,
)
from pcx_worker.js.engine.host import UNDEFINED, Host, as_host, members
from pcx_worker.js.engine.watchdog import Watch
from pcx_worker.log import log

HEAP_LIMIT = 256 * 1024 * 1024
STACK_LIMIT = 2 * 1024 * 1024
# Of Python's recursion limit. The rest is for calls through C, and for the record engine.
USABLE_FRAMES = 0.75
# The binding renews QuickJS's stack limit at each call, so nothing else guards a thread's stack.
# A call takes 13 KiB of it, and each JavaScript frame 2 KiB. A batch nests all its requests' hooks.
THREAD_STACK = 64 * 1024 * 1024
MAX_NESTING = 1200
MIN_SWEEP_SIZE = 2000
PRELUDE = ("bridge", "buffer", "modules", "globals")
# How a function's text begins, unless it is a method's.
_EXPRESSION = re.compile(r"(?:async\b\s*)?(?:function\b|\(|[\w$]+\s*=>)")
# What JavaScript can ask of a host object.
CALL, GET, SET, HAS, DELETE, KEYS, TEXT, TO_JSON, SHAPE = range(9)


@dataclass(frozen=True, eq=False, slots=True)
class Handler:
    """A function's source. As on PocketBase it is compiled alone, without its file's variables."""

    text: str
    line: int

    @property
    def source(self) -> str:
        return sources.describe_line(self.line)


@dataclass(slots=True, weakref_slot=True)
class Function:
    """A JavaScript function, callable during the call that it was passed to."""

    vm: "Vm"
    number: int
    text: str
    line: int

    def __call__(self, *arguments: object) -> Any:
        name = self.vm.innermost() or f"function at {self.source}"
        return self.vm.enter(name, "callback", self.number, arguments)

    @property
    def source(self) -> str:
        return sources.describe_line(self.line)

    def keep(self) -> "Function":
        """Makes the function callable later, from any thread. Its runtime is then not reused."""
        self.vm.reusable = False
        self.vm.kept[self.number] = self
        return self

    def stands_alone(self) -> bool:
        """Whether it uses only its own variables and globals, and so can run in any runtime."""
        code = syntax.code_only(self.text)
        used = {name for _, name in syntax.free_names(code)}
        # A module's own `require` starts from that module's folder.
        is_relative = "require" in used and "__hooks" not in used
        return (
            bool(_EXPRESSION.match(code)) and not is_relative and used <= self.vm.shared_globals()
        )

    def js_text(self) -> str:
        return self.text


def as_handler(given: Function | str) -> Handler:
    return Handler(given, 1) if isinstance(given, str) else Handler(given.text, given.line)


def engine_globals() -> list[str]:
    """The names of the globals that QuickJS itself has."""
    return str(_quickjs.Context().eval("Object.getOwnPropertyNames(globalThis).join()")).split(",")


@cache
def _prelude() -> str:
    folder = Path(__file__).parent.parent / "prelude"
    parts = "\n".join((folder / f"{name}.js").read_text() for name in PRELUDE)
    return f'(function (callPython) {{ "use strict"; {parts}\nreturn enter; }})'


class Vm:
    """A QuickJS runtime, used by one thread at a time. Calls nest, as through `e.next()`."""

    def __init__(self, root: Host) -> None:
        self.reusable = True
        self.kept: WeakValueDictionary[int, Function] = WeakValueDictionary()
        """The functions that Python may call later, by number."""
        self.waiting_for_chain = False
        self._lock = threading.RLock()
        self._codec = Codec(lambda number, text, line: Function(self, number, text, line))
        self._running: list[str] = []
        self._thrown: dict[int, tuple[BaseException, int]] = {}
        self._abort: BaseException | None = None
        self._compiled: dict[Handler, object] = {}
        self._sweep_at = MIN_SWEEP_SIZE
        self._last_undefined = ""
        self._context: Any = _quickjs.Context()
        self._context.set_memory_limit(HEAP_LIMIT)
        self._context.set_max_stack_size(STACK_LIMIT)
        self._context.add_callable("callPython", self._serve)
        self._entry: Any = self._context.eval(_prelude())(self._context.get("callPython"))
        self.enter("start", "install", root)

    def run_file(self, path: Path) -> None:
        source = sources.read_source(path)
        self.enter(path.name, "script", sources.starting_at_line(source.text, source.first_line))

    def run_handler(
        self, name: str, handler: Handler, arguments: Sequence[object], time_factor: float
    ) -> None:
        if handler not in self._compiled:
            text = sources.starting_at_line(f'"use strict"; ({handler.text}\n)', handler.line)
            self._compiled[handler] = self.enter(name, "compile", text)
        self.enter(name, "handle", self._compiled[handler], arguments, time_factor=time_factor)

    def enter(self, name: str, entry: str, *arguments: object, time_factor: float = 0) -> Any:
        """Calls an entry point of the prelude. Only the outermost call's `time_factor` counts."""
        with self._lock:
            running = self._running
            running.append(name)
            was_waiting, self.waiting_for_chain = self.waiting_for_chain, False
            try:
                if len(running) > 1:
                    self._refuse_deep_nesting()
                    return self._call(entry, arguments)
                with Watch(self, time_factor), keeping_originals():
                    try:
                        return self._call(entry, arguments)
                    finally:
                        self._tidy()
            finally:
                running.pop()
                self.waiting_for_chain = was_waiting

    def shared_globals(self) -> set[str]:
        """The names of the globals that every runtime starts with."""
        return set(loads(self._entry("sharedGlobals")))

    def innermost(self) -> str:
        """The name of the handler or file that is running, if one is."""
        return "".join(self._running[-1:])

    def stop(self, reason: str) -> None:
        """Stops the running call. Another thread calls this."""
        self._give_up(reason)
        if not native.interrupt(self._context):
            log.error("this build of QuickJS cannot be interrupted; restart the worker")

    def close(self) -> None:
        """Free the heap now. Python's collector would not know how large it is."""
        self._codec.hosts.clear()
        self._entry = self._context = None

    def run_jobs(self) -> None:
        """Runs the pending promise callbacks."""
        while self._context.execute_pending_job():
            pass

    def current_line(self) -> int:
        return sources.innermost_line(self._entry("stack"))

    def _call(self, entry: str, arguments: Sequence[object]) -> Any:
        try:
            reply = loads(self._entry(entry, dumps(self._codec.encode(arguments)).decode()))
        except _quickjs.JSException as error:
            # Only an interrupt or a full heap gets past the prelude's own `catch`.
            self._give_up(f"failed: {str(error).strip()}")
        if self._abort:
            raise self._abort
        if reply[0]:
            return self._codec.decode(reply[1])
        raise self._as_exception(*reply[1:])

    def _as_exception(self, token: int, value: Any, text: str, stack: str) -> BaseException:
        error: object = self._codec.decode(value)
        # With no room left even for an error, QuickJS throws null.
        no_room = text == "null" and native.heap_came_near(self._context, HEAP_LIMIT)
        if no_room or text.startswith("InternalError: out of memory"):
            self._give_up("ran out of memory")
            error = self._abort
        if not isinstance(error, BaseException):
            line, name = sources.innermost_line(stack), self._last_undefined
            # QuickJS does not say what was not a function.
            if text == "TypeError: not a function" and f".{name}(" in sources.text_of_line(line):
                text = f"TypeError: Object has no member '{name}'"
            error = ScriptError(f"{text} at {sources.describe_line(line) or self._running[-1]}")
        elif where := sources.describe_line(sources.innermost_line(stack)):
            record_location(error, where)
        if token:
            self._thrown[id(error)] = error, token
        return error

    def _refuse_deep_nesting(self) -> None:
        try:
            sys._getframe(int(sys.getrecursionlimit() * USABLE_FRAMES))
        except ValueError:
            if len(self._running) <= MAX_NESTING:
                return
        self._give_up("is nested too deeply: does it trigger itself, or is a batch too long?")
        raise self._abort or RunawayError

    def _give_up(self, reason: str) -> None:
        self.reusable = False
        if not self._abort:
            name = self.innermost()
            log.error("JavaScript was stopped", hook=name, reason=reason)
            self._abort = RunawayError(f"{name} {reason}")

    def _tidy(self) -> None:
        self._thrown.clear()
        if self._abort:
            self.reusable = False
            return
        try:
            self.run_jobs()
            kept = list(self.kept) if self.kept else []
            self._codec.release(loads(self._entry("finish", *kept)))
        except _quickjs.JSException as error:
            self._give_up(f"failed: {str(error).strip()}")

    def _serve(self, request: str) -> str:
        """Handles a call from JavaScript. It must not raise: the binding cannot carry errors."""
        try:
            if self._abort:
                raise self._abort
            codec = self._codec
            operation, handle, key, arguments = loads(request)
            host = codec.hosts[handle]
            if arguments:
                arguments = [*map(codec.decode, arguments)]
            if len(codec.hosts) > self._sweep_at:
                codec.release(loads(self._entry("sweep")))
                self._sweep_at = max(MIN_SWEEP_SIZE, 2 * len(codec.hosts))
            if operation == SHAPE:
                return dumps(codec.encode(codec.shape(handle))).decode()
            self.waiting_for_chain = key == host.js_continuation
            try:
                result = _operate(operation, host, key, arguments)
            except host.js_expected as error:
                if isinstance(error, OperationError):
                    raise
                raise as_operation_error(error) from error
            finally:
                self.waiting_for_chain = False
            if result is UNDEFINED:
                self._last_undefined = key
            return dumps(codec.encode(result)).decode()
        except BaseException as error:
            return self._throw(error)

    def _throw(self, error: BaseException) -> str:
        if not isinstance(error, Exception):
            # The worker is unwinding this thread, and a script's `catch` must not stop that.
            self._abort = error
        if self._abort:
            return f'[{THROW},"GoError","the script was stopped",null]'
        try:
            if id(error) in self._thrown:
                return f"[{RETHROW},{self._thrown[id(error)][1]}]"
            if isinstance(error, UnsupportedError) and not error.where:
                error.where = sources.describe_line(self.current_line()) or self._running[-1]
                # A script may catch it, and it must never pass unnoticed.
                log.error("unsupported JavaScript", name=error.name, at=error.where)
            if isinstance(error, ArgumentError):
                return dumps([THROW, "TypeError", str(error), None]).decode()
            thrown = [THROW, "GoError", as_host(error).js_text(), self._codec.encode(error)]
            return dumps(thrown).decode()
        except Exception as second:
            self._abort = second
            return self._throw(second)


def _operate(operation: int, host: Host, key: str, arguments: list[Any]) -> object:
    if operation == GET:
        return host.js_get(key)
    if operation == CALL:
        return members(type(host)).methods[key].call(host, arguments)
    if operation == SET:
        return host.js_set(key, arguments[0])
    if operation == HAS:
        return not host.js_lacks(key) and host.js_get(key) is not UNDEFINED
    if operation == DELETE:
        return host.js_delete(key)
    if operation == KEYS:
        return list(host.js_keys())
    return host.js_text() if operation == TEXT else Plain(host.js_json())

"""Tells the operator once when a problem begins, and once when it ends.

The open problems and the undelivered alerts are kept in alerts.json, so a restart neither repeats
nor loses one. The command and the webhook each have a queue, which is retried in order.
"""

import contextlib
import json
import socket
from pathlib import Path
from typing import Any, Literal

import msgspec
import trio

from pcx_supervisor import durable
from pcx_supervisor.config.environment import base_environment
from pcx_supervisor.control.problems import assess
from pcx_supervisor.errors import SupervisorError, explain, explain_exit
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.fleet import Fleet
from pcx_supervisor.lifecycle.states import State
from pcx_supervisor.logs.history import timestamp
from pcx_supervisor.logs.logger import log
from pcx_supervisor.processes import limits
from pcx_supervisor.processes.oneshot import run_once
from pcx_supervisor.processes.spawn import Launch

CRASH_LOOP = "crash_loop"
CRASH_LOOP_RESTARTS = 3
MAX_QUEUED = 1000
TIMEOUT = 30
_CHECK_SECONDS = 1
_MAX_RETRY_SECONDS = 300
_CHANNELS = ("command", "webhook")


class _Saved(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    open: dict[str, dict[str, str]] = {}
    """For each app, its problems' messages by kind."""
    queues: dict[str, list[dict[str, Any]]] = {}


class Alerts:
    def __init__(self, fleet: Fleet, file: Path) -> None:
        self.errors: dict[str, str] = {}
        """Why a channel's last delivery failed."""
        self._fleet = fleet
        self._file = file
        self._saved = _Saved()
        self._restarts_when_stable: dict[App, int] = {}
        with contextlib.suppress(SupervisorError, OSError):
            self._saved = durable.read_json(file, _Saved) or self._saved

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for channel in _CHANNELS:
                nursery.start_soon(self._deliver_for_ever, channel)
            while True:
                await trio.sleep(_CHECK_SECONDS)
                try:
                    self._check()
                except Exception:
                    log.exception("cannot check for alerts")

    def _check(self) -> None:
        if not (channels := [name for name in _CHANNELS if self._target(name)]):
            return
        found = {app.name: self._problems(app) for app in self._fleet}
        events = []
        for name in self._saved.open.keys() | found.keys():
            before, now = self._saved.open.get(name, {}), found.get(name, {})
            events += [_event(name, kind, "ended", before[kind]) for kind in before.keys() - now]
            events += [_event(name, kind, "began", now[kind]) for kind in now.keys() - before]
        if events:
            self._saved.open = {name: problems for name, problems in found.items() if problems}
            for channel in channels:
                queue = self._saved.queues.setdefault(channel, [])
                queue += events
                del queue[1:-MAX_QUEUED]  # The first may be on its way.
            self._save()

    def _problems(self, app: App) -> dict[str, str]:
        facts, before = assess(app), self._saved.open.get(app.name, {})
        found: dict[str, str] = facts["problems"]
        # A new supervisor measures lateness from its own start, and must not take that for a cure.
        if "lag" in before and (service := facts["offsite"]) and not service["caught_up"]:
            found.setdefault("lag", before["lag"])
        for kind in facts["late"]:
            if kind in before:
                found.setdefault(kind, before[kind])
        worker, restarts = app.worker, app.lifecycle.restarts
        uptime = trio.current_time() - worker.started_at if worker else 0
        ran_long = app.state is State.READY and uptime >= app.config.backoff.reset_after
        if ran_long or app.state in (State.IDLE, State.STOPPED):
            self._restarts_when_stable[app] = restarts
        elif CRASH_LOOP in before:
            found[CRASH_LOOP] = before[CRASH_LOOP]
        elif restarts - self._restarts_when_stable.get(app, 0) >= CRASH_LOOP_RESTARTS:
            cause = app.lifecycle.reason or app.history.failure("crash")
            found[CRASH_LOOP] = f"it keeps failing: {cause}"
        return found

    async def _deliver_for_ever(self, channel: str) -> None:
        delay = _CHECK_SECONDS
        while True:
            await trio.sleep(delay)
            queue = self._saved.queues.get(channel)
            try:
                while queue and (target := self._target(channel)):
                    await (_post if channel == "webhook" else _run)(target, queue[0])
                    del queue[0]
                    self._save()
            except Exception as error:
                self.errors[channel] = f"alerts.{channel} failed: {explain(error)}"
                log.error(self.errors[channel])
                delay = min(2 * delay, _MAX_RETRY_SECONDS)
            else:
                self.errors.pop(channel, None)
                delay = _CHECK_SECONDS

    def _target(self, channel: str) -> Any:
        return getattr(self._fleet.config.supervisor.alerts, channel)

    def _save(self) -> None:
        with contextlib.suppress(OSError):  # A full disk is one of the things to tell of.
            durable.write_json(self._file, self._saved)


def _event(app: str, kind: str, state: str, message: str) -> dict[str, Any]:
    host = socket.gethostname()
    return {
        "version": 1,
        "time": timestamp(),
        "host": host,
        "app": app,
        "kind": kind,
        "state": state,
        "message": message,
        "text": f"{app} on {host}: {'resolved: ' if state == 'ended' else ''}{message}",
    }


async def _run(command: tuple[str, ...], event: dict[str, Any]) -> None:
    launch = Launch(argv=command, cwd=Path("/"), env=base_environment())
    line = json.dumps(event) + "\n"
    outcome = await run_once(launch, stdin=line, watchers=[limits.deadline(TIMEOUT)])
    if outcome.status:
        how = outcome.limit_exceeded or explain_exit(outcome.status)
        raise SupervisorError(f"{command[0]} {how}: {outcome.last_error}".removesuffix(": "))


async def _post(url: str, event: dict[str, Any]) -> None:
    def post() -> None:
        import httpx

        from pcx_supervisor import outbound

        # No message repeats the address, which is often a secret.
        try:
            body, headers = json.dumps(event), {"Content-Type": "application/json"}
            with (
                outbound.client(TIMEOUT) as client,
                client.stream("POST", url, content=body, headers=headers) as answer,
            ):
                if not answer.is_success:
                    raise SupervisorError(f"it answered {answer.status_code}")
        except httpx.HTTPError as error:
            raise SupervisorError(str(error) or type(error).__name__) from None

    await trio.to_thread.run_sync(post, abandon_on_cancel=True)

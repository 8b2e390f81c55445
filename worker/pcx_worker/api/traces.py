"""Traces the app's requests, and lets an account fetch its own buffered traces."""

import os
import random
import re
import time
from collections.abc import Callable

from pcx_worker.config.model import ContextConfig
from pcx_worker.errors import NotFoundError, StartupError
from pcx_worker.records.record import Record
from pcx_worker.routing import actions
from pcx_worker.routing.event import Exchange, RequestEvent
from pcx_worker.routing.guards import require_auth
from pcx_worker.routing.router import Middleware
from pcx_worker.runtime import Runtime
from pcx_worker.tracing.buffer import TraceBuffer
from pcx_worker.tracing.recorder import Recording
from pcx_worker.tracing.spool import Spool, rotation_for, spool_path
from pcx_worker.tracing.trace import Trace, cap_sql

REQUEST_ID_HEADER = "x-context-request-id"
DROPS_KEY = "pcx.trace_drops"
# Ahead of CORS and of token loading, so that a trace covers them.
_PRIORITY = -2000
_RETRIEVAL = "/api/context/traces/{request_id}"
_UNTRACED = ("/api/health", _RETRIEVAL)
_CORRELATION_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")
_MAX_METHOD_LENGTH = 16
# Ids are unique, not secret. `os.urandom` would give up the GIL on every request.
_random = random.Random()

Deliver = Callable[[Trace, Record], None]


def install(runtime: Runtime) -> None:
    config = runtime.config
    if config is None or not config.tracing.enabled or runtime.app.rehearsal:
        return
    open_delivery = _to_buffer if config.tracing.delivery == "buffer" else _to_spool
    deliver = open_delivery(runtime, config)
    runtime.app.router.use(Middleware(_Tracer(config, deliver).around, _PRIORITY))


def _to_spool(runtime: Runtime, config: ContextConfig) -> Deliver:
    rotation = rotation_for(config.tracing, os.environ)
    path = spool_path(config.tracing, runtime.app.data_dir, supervised=rotation.keep is not None)
    spool = Spool(path, rotation)
    try:
        spool.start()
    except OSError as error:
        raise StartupError(f"{config.source}: tracing.path: {error}") from error
    runtime.closing.callback(spool.close)
    runtime.app.store[DROPS_KEY] = spool.drops
    return lambda trace, _: spool.add(trace)


def _to_buffer(runtime: Runtime, config: ContextConfig) -> Deliver:
    buffer = TraceBuffer(config.tracing.max_bytes)

    def retrieve(event: RequestEvent) -> None:
        event.response.headers["cache-control"] = "no-store"
        account, request_id = event.auth, event.request.params["request_id"]
        trace = account and buffer.get(request_id, account.id, account.get("tokenKey"))
        if not trace:
            raise NotFoundError("Trace not found.")
        event.blob(200, "application/json", trace.encode())

    runtime.app.router.add(
        "GET", _RETRIEVAL, retrieve, require_auth(config.auth_collection), action=actions.READ
    )
    runtime.app.store[DROPS_KEY] = buffer.drops
    return lambda trace, account: buffer.add(trace, account.get("tokenKey"))


class _Tracer:
    def __init__(self, config: ContextConfig, deliver: Deliver) -> None:
        self._settings = config.tracing
        self._auth_collection = config.auth_collection
        self._opt_in = config.tracing.delivery == "buffer"
        self._deliver = deliver

    def around(self, event: RequestEvent) -> None:
        exchange, request = event.exchange, event.request
        if (
            # The path as sent may hide "/api/" behind percent escapes; the pattern cannot.
            not (exchange.pattern.startswith("/api/") or request.path.startswith("/api/"))
            or exchange.pattern in _UNTRACED
            or (self._opt_in and request.headers.get("x-context-trace") != "1")
        ):
            event.next()
            return
        request_id = event.response.headers[REQUEST_ID_HEADER] = _random.randbytes(16).hex()
        with Recording() as recording:
            # The status of a failed request is known only once its error has become an answer.
            exchange.on_complete.append(lambda: self._finish(exchange, request_id, recording))
            event.next()

    def _finish(self, exchange: Exchange, request_id: str, recording: Recording) -> None:
        duration = time.perf_counter() - recording.started
        account, headers = exchange.auth, exchange.request.headers
        if account is None or account.collection.name != self._auth_collection:
            return
        if exchange.app.db.gate.turned_away:
            return  # This attempt will be made again when the maintenance lock lifts.
        sql, recording.sql = recording.sql, None
        consented = not self._opt_in or headers.get("x-context-capture-sql") == "1"
        correlation_id = headers.get("x-context-correlation-id")
        if correlation_id and not _CORRELATION_ID.fullmatch(correlation_id):
            correlation_id = None
        trace = Trace(
            request_id=request_id,
            correlation_id=correlation_id,
            service=self._settings.service,
            method=exchange.request.method[:_MAX_METHOD_LENGTH],
            route=exchange.pattern,
            started_at=time.time() - duration,
            duration=duration,
            status=exchange.response.status,
            user_id=account.id,
            sql=cap_sql(sql) if sql and self._settings.capture_sql and consented else None,
            redact=self._settings.capture_sql == "redacted",
            recording=recording,
            grant_id=exchange.caller.grant if exchange.caller else "",
        )
        self._deliver(trace, account)

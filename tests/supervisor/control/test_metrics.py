import socket

import httpx
import trio

from pcx_supervisor.config.values import Address
from pcx_supervisor.control import metrics

APP = {
    "name": "tasks",
    "state": "ready",
    "locked": False,
    "restarts": 2,
    "dropped_log_lines": 0,
    **dict.fromkeys(("uptime_seconds", "memory_bytes", "cpu_seconds")),
    **dict.fromkeys(("backup_age_seconds", "free_disk_bytes", "offsite")),
    "problems": {},
    "probe": {"requests": {"2xx": 7}},
}


async def test_a_scrape_gives_what_is_known_and_scrapes_at_once_are_limited(nursery, monkeypatch):
    listener = socket.create_server(("127.0.0.1", 0))
    address = Address(*listener.getsockname())
    monkeypatch.setattr(metrics, "listen_on", lambda _: listener)
    nursery.start_soon(metrics.serve, address, lambda: [APP])
    async with httpx.AsyncClient(trust_env=False) as client:
        answer = await client.get(f"{address.local_url}/metrics")
    assert answer.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert "# TYPE pcx_app_restarts_total counter" in answer.text
    assert 'pcx_app_requests_total{app="tasks",status="2xx"} 7' in answer.text
    assert "pcx_app_memory_bytes{" not in answer.text

    silent = [await trio.open_tcp_stream(*address) for _ in range(8)]
    with trio.fail_after(5):
        async with await trio.open_tcp_stream(*address) as one_too_many:
            assert await one_too_many.receive_some() == b""
    for stream in silent:
        await stream.aclose()

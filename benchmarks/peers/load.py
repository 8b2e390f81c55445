"""One request, sent once to read its answer or many times by wrk."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from statistics import median
from typing import Any

import httpx

from benchmarks.peers.servers import Server, on_core

CONNECTIONS = 16


@dataclass(frozen=True)
class Call:
    server: Server
    path: str
    token: str = ""
    body: object = None

    @property
    def _method(self) -> str:
        return "GET" if self.body is None else "POST"

    def answer(self) -> Any:
        response = httpx.request(
            self._method,
            self.server.url + self.path,
            json=self.body,
            headers={"Authorization": self.token} if self.token else {},
            trust_env=False,
            verify=False,
            timeout=60,
        )
        return response.raise_for_status().json()

    def rate(self, seconds: int, connections: int = CONNECTIONS, core: int | None = -1) -> float:
        """Requests a second. A run in which any request fails is an error."""
        lines = [f'wrk.method = "{self._method}"']
        if self.token:
            lines.append(f'wrk.headers["Authorization"] = "{self.token}"')
        if self.body is not None:
            lines.append('wrk.headers["Content-Type"] = "application/json"')
            lines.append(f"wrk.body = [==[{json.dumps(self.body)}]==]")
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
            print(*lines, sep="\n", file=script, flush=True)
            options = f"-t1 -c{connections} -d{seconds}s --timeout 60s".split()
            output = subprocess.check_output(
                ["wrk", *options, "-s", script.name, self.server.url + self.path],
                text=True,
                preexec_fn=lambda: on_core(core),
            )
        found = re.search(r"Requests/sec:\s*([\d.]+)", output)
        if not found or "Non-2xx" in output or "Socket errors" in output:
            raise SystemExit(f"requests failed:\n{output}")
        # Whatever wrk left queued must not run during the next measurement.
        self.answer()
        return float(found[1])


def take_turns(calls: dict[str, Call], rounds: int, seconds: int) -> list[dict[str, float]]:
    """Each round's rates. Every other round goes backwards, so that no server is always first."""
    orders = list(calls), list(reversed(calls))
    return [{who: calls[who].rate(seconds) for who in orders[n % 2]} for n in range(rounds)]


def paired_ratio(runs: list[dict[str, float]], own: str, peer: str) -> float:
    """A shared machine changes speed between rounds, so only rates of one round are compared."""
    return median(run[own] / run[peer] for run in runs)

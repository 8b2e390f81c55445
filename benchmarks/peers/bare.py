"""The stack's ceiling: an empty Quart handler on Hypercorn and Trio. Takes HOST:PORT."""

import sys

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from quart_trio import QuartTrio

app = QuartTrio(__name__)


@app.get("/api/health")
async def health() -> dict[str, str]:
    return {"message": "API is healthy."}


if __name__ == "__main__":
    config = Config.from_mapping(bind=[sys.argv[1]], keep_alive_max_requests=2**62)
    trio.run(serve, app, config)

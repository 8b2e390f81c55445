"""A hook file with routes that misbehave on request. Copy it into a real app's pb_hooks/."""

import os
import time

ballast = []


def setup(app):
    if reason := os.environ.get("REFUSE_TO_BOOT"):
        raise RuntimeError(reason)

    @app.route("GET", "/who")
    def who(e):
        e.json(200, {"pid": os.getpid(), "uid": os.getuid(), "env": dict(os.environ)})

    @app.route("GET", "/park")
    def park(e):
        """Answers once the test has removed the file that this makes."""
        marker = app.data_dir / "parked"
        marker.touch()
        while marker.exists():
            time.sleep(0.01)
        e.json(200, "done")

    @app.route("GET", "/grow/{megabytes}")
    def grow(e):
        ballast.append(b"x" * int(e.request.params["megabytes"]) * 1024 * 1024)
        e.json(200, "grown")

"""Deals the tests out to xdist's processes."""

from xdist.scheduler import LoadFileScheduling

# The files of each of these folders share servers, which every process would start anew.
KEPT_TOGETHER = {
    "tests/client",
    "tests/differential",
    "tests/differential/js",
    "tests/release",
    "tests/worker/api",
    "tests/worker/api/auth",
    "tests/worker/api/grants",
    "tests/worker/api/guards",
    "tests/worker/api/mcp",
    "tests/worker/http",
    "tests/worker/lifecycle",
}


class ByFileOrFolder(LoadFileScheduling):
    def _split_scope(self, nodeid):
        file = super()._split_scope(nodeid)
        folder = file.rpartition("/")[0]
        return folder if folder in KEPT_TOGETHER else file

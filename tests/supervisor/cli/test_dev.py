import signal
import subprocess

from support.deployment import BIN, PATIENCE, eventually
from support.lifecycle_app import NOTES, LifecycleApp


def test_dev_serves_the_source_on_scratch_data_and_follows_each_save(site, tmp_path):
    app, log, scratch = LifecycleApp(site.source("notes")), tmp_path / "dev.log", tmp_path / "tmp"
    site.add("notes", env_file="missing.env")
    scratch.mkdir()
    command = [BIN / "pcx-supervisor", "--config", site.config, "dev", "notes"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*command, "--port", str(site.port("notes"))],
            env={"TMPDIR": str(scratch)},
            stdout=output,
            stderr=output,
        )

    def printed(text, times=1):
        assert process.poll() is None, log.read_text()
        return log.read_text().count(text) >= times

    try:
        eventually(lambda: printed("dev@example.com"))
        assert site.http("notes", NOTES, {"title": "kept"})[0] == 200
        app.write("pb_hooks/main.py", "def setup(app): mistake")
        eventually(lambda: printed("down until the next save"))
        assert printed("mistake")
        app.set_code("two")
        assert site.get("notes", "/who")["code"] == "two"
        assert site.get("notes", NOTES)["totalItems"] == 1
        app.add_field(2, "colour")
        eventually(lambda: printed("dev@example.com", 2))
        assert site.get("notes", NOTES)["totalItems"] == 0
        assert site.http("notes", NOTES, {"colour": "red"})[1]["colour"] == "red"
    finally:
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0, log.read_text()
    assert not (site.state.exists() or app.data.exists() or any(scratch.iterdir()))

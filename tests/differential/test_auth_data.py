"""Data made by PocketBase that relies on what pcx lacks. Nothing uses the S3 address."""

import shutil
import subprocess

import pytest

from support.pocketbase import PASSWORD, POCKETBASE, SUPERUSER
from support.worker import Worker, write_app

KEY = {"SETTINGS_KEY": "k" * 32}
S3 = (
    '{enabled: true, bucket: "b", region: "r", endpoint: "http://127.0.0.1:1",'
    ' accessKey: "a", secret: "s"}'
)


def made_by_pocketbase(folder, script, *flags):
    migration = f"migrate((app) => {{ const settings = app.settings(); {script} }})"
    worker = Worker(write_app(folder, {"pb_migrations/1_setup.js": migration}), env=KEY)
    for words in (["migrate", "up"], ["superuser", "upsert", SUPERUSER, PASSWORD]):
        command = [POCKETBASE, *words, *worker.flags, "--hooksPool=1", *flags]
        subprocess.run(command, cwd=folder, env=worker.env, check=True, capture_output=True)
    shutil.rmtree(folder / "pb_migrations")
    return worker


@pytest.mark.parametrize(
    ("script", "flags", "named"),
    [
        (
            'const users = app.findCollectionByNameOrId("users");'
            " users.otp.enabled = users.mfa.enabled = true; app.save(users)",
            [],
            "(MFA) in the collection users",
        ),
        (f"settings.backups.s3 = {S3}; app.save(settings)", [], "S3 storage of backups"),
        ("app.save(settings)", ["--encryptionEnv=SETTINGS_KEY"], "encrypted settings"),
    ],
    ids=["MFA", "S3 backups", "encryption"],
)
def test_the_start_stops_and_names_the_feature(tmp_path, script, flags, named):
    worker = made_by_pocketbase(tmp_path, script, *flags)
    done = worker.run("serve", "--http", "127.0.0.1:0", check=False, timeout=90)
    assert done.returncode == 1
    assert named in done.stderr
    assert "Traceback" not in done.stderr


def test_a_backup_schedule_is_kept_and_reported(tmp_path):
    script = 'settings.backups.cron = "0 0 1 1 *"; app.save(settings)'
    with made_by_pocketbase(tmp_path, script) as worker:
        root = worker.login(SUPERUSER, PASSWORD, "_superusers")
        changed = root.patch("/api/settings", json={"meta": {"appName": "Club"}})
        assert changed.json()["backups"]["cron"] == "0 0 1 1 *"
        assert "backups.cron is not run" in worker.log()

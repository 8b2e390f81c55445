"""Mistakes in the `offsite` and `alerts` keys."""

import pytest

from pcx_supervisor.config.loader import load_config
from pcx_supervisor.errors import ConfigError
from pcx_supervisor.offsite.bucket import s3_settings


@pytest.mark.parametrize(
    ("offsite", "cause"),
    [
        ({"url": "s3://bucket/pcx"}, "the bucket needs credentials"),
        ({"url": "s3://key:hunter2@bucket"}, "put the keys in a file"),
        ({"url": "s3://bucket/../other"}, "with three slashes"),
        ({"url": "file://mnt/nas"}, "with three slashes"),
        ({"url": "s3://bucket", "env_file": "a.env"}, "give offsite a file of its own"),
        ({"url": "file:///mnt", "continuous": "yes"}, "true or false"),
        ({"continuous": True}, "offsite.url: missing"),
    ],
)
def test_a_mistake_is_named(site, offsite, cause):
    site.add("a", env_file="a.env", offsite=offsite)
    with pytest.raises(ConfigError, match=cause) as raised:
        load_config(site.config)
    assert "hunter2" not in str(raised.value)


def test_an_app_can_leave_the_default_and_keys_are_never_guessed(site):
    site.defaults["offsite"] = {"url": "s3://bucket", "env_file": "offsite.env"}
    site.add("a")
    site.add("b", offsite="off")
    apps = load_config(site.config).apps
    assert apps["b"].offsite is None
    site.config.with_name("offsite.env").write_text("AWS_ACCESS_KEY_ID=key\n")
    with pytest.raises(ConfigError, match="must set AWS_SECRET_ACCESS_KEY"):
        s3_settings(apps["a"].offsite)

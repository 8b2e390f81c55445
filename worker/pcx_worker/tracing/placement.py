"""Where the spool lives and how it rotates: pocketcontext.json, overridden by the supervisor."""

from collections.abc import Mapping
from pathlib import Path

from pcx_worker.config.model import TracingConfig
from pcx_worker.errors import StartupError
from pcx_worker.tracing.spool_file import Rotation

MAX_BYTES_VARIABLE = "PCX_TRACES_MAX_BYTES"
MAX_AGE_VARIABLE = "PCX_TRACES_MAX_AGE_SECONDS"
KEEP_VARIABLE = "PCX_TRACES_KEEP"


def rotation_for(config: TracingConfig, environment: Mapping[str, str]) -> Rotation:
    keep = _number(environment, KEEP_VARIABLE)
    return Rotation(
        max_bytes=int(_number(environment, MAX_BYTES_VARIABLE) or config.max_bytes),
        max_age_seconds=_number(environment, MAX_AGE_VARIABLE) or 0,
        keep=None if keep is None else int(keep),
    )


def spool_path(config: TracingConfig, data_dir: Path, *, supervised: bool) -> Path:
    path = Path(config.path)
    if path.parts[:1] == ("pb_data",):
        return data_dir.joinpath(*path.parts[1:]).absolute()
    # A supervised worker's own folder is a release, which must not change.
    return (data_dir / path if supervised else path).absolute()


def _number(environment: Mapping[str, str], name: str) -> float | None:
    text = environment.get(name, "").strip()
    if not text:
        return None
    if not text.replace(".", "", 1).isdecimal():
        raise StartupError(f"{name} must be a plain number, 0 or more, not {text!r}")
    return float(text)

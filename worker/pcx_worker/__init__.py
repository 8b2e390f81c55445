"""One app's server. `pcx_worker.sdk` is the public API; every other module is internal."""

__version__ = "0.2.0"

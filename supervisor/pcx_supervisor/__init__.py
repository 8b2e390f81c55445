"""The `pcx-supervisor` command. Every module here is internal."""

__version__ = "0.2.0"

"""Releases: immutable copies of an app's source folder, each tied to a worker program."""

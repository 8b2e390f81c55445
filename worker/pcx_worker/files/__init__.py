"""Uploaded files: their names, types, storage and thumbnails."""

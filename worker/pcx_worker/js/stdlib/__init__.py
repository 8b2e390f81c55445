"""The parts of PocketBase's JavaScript API that come from Go's libraries and need no app."""

"""PocketBase's JavaScript API, as views of the objects that Python apps use."""

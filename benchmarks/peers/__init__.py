"""pcx beside PocketBase, Datasette and a bare Quart handler, on copies of one database."""

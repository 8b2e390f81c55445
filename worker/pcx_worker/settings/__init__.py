"""The settings that PocketBase stores in the database, and those that the environment gives."""

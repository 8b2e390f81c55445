"""Collections, fields and records, stored as PocketBase stores them."""

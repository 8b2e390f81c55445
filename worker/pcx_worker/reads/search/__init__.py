"""Full-text search: one index in the app's database, or a private one for each account."""

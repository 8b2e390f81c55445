"""The database's connections, transactions and write gate. Knows nothing of collections."""

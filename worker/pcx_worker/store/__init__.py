"""Connections, transactions and the write gate. Knows nothing of collections."""

"""What assistants read: guarded SQL, filtered snapshots and search. `service` is the entry."""

"""The read side: guarded SQL, snapshots and search. `service.ReadService` is the entry point."""

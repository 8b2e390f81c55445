"""An app's lifecycle: its states, start, health checks, backoff and recovery."""

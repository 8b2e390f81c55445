"""The worker process from start to stop: boot, standby, rehearsal, probes and jobs."""

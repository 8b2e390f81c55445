"""Drives a worker to each of its limits, and measures its peak memory."""

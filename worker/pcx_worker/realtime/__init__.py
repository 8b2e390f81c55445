"""Realtime subscribers, and the record events that each of them may see."""

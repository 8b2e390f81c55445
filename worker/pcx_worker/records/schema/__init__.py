"""Changing collections: checking a definition and bringing its table in line."""

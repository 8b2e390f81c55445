"""Collects request traces, uploads them to observecontext and reports on them."""

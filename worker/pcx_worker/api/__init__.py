"""The HTTP routes. Only `server` knows Quart and Hypercorn."""

"""The HTTP server: the only package that knows Quart, Hypercorn and Trio's sockets.

listener.py accepts, connection.py runs Hypercorn's HTTP/1.1 protocol on each socket, bridge.py is
the Quart app that passes a request to the router on a thread from pools.py, and service.py holds
them together for the life of the process.
"""

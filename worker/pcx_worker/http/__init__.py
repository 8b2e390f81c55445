"""The HTTP server.

A request passes through these modules in order:

    listener.py            accepts sockets
    connection.py          reads and writes one socket, with timeouts
    protocol.py            turns the bytes into ASGI calls, with parsing.py and framing.py
    pipeline.py            ASGI middleware that runs the request's route on a thread of pools.py
    pages/blueprints.py    the Quart app behind the pipeline, for routes that are blueprints

The first three can be replaced by any ASGI server that runs on Trio.
"""

"""The Model Context Protocol at /mcp, over streamable HTTP, with plain JSON replies.

`endpoint` is the route, `protocol` knows each revision's envelope, and `methods` answers a message.
A tool (`tools`, `file_tools`) reads its `arguments` and makes requests through `api`, which runs
them through the router. `answers` makes the result fit a client. `skill` is what a model is told.
"""

from pcx_worker.api.mcp.endpoint import install

__all__ = ["install"]

"""The Model Context Protocol at /mcp: tools only, over streamable HTTP, with plain JSON replies.

`protocol` knows the two revisions' envelopes, `tools` turns a call into an API request, and
`endpoint` runs that request through the router.
"""

from pcx_worker.api.mcp.endpoint import install

__all__ = ["install"]

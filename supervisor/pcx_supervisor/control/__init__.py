"""The running supervisor, and the private socket through which the commands control it.

A connection carries one request, as lines of JSON. The supervisor answers with any number of
`{"say"}` and `{"ask"}` lines, then one `{"result"}` or `{"error"}`. An `ask` takes a `{"yes"}`.
"""

VERSION = 1

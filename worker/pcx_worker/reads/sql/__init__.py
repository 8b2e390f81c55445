"""Running a statement that a client wrote.

`pool` is the worker's side. The rest runs in a child process, `runner`, because nothing inside a
process can bound SQLite: its heap limit would hit the writer too, and neither preparing a statement
nor one long function call can be interrupted. Keep the child's imports few: a query waits for them.
"""

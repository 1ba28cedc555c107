"""What all results share: how they print, how they say how they were made, and their files.

A saved file is versioned JSON that holds data only. Each saved type states the record that it
writes, apart from its class, and a file is checked against that statement when it is opened.

In reading order: `result` (the base class), `provenance`, `record` (the statement and its checks)
and `saving` (values to JSON and back). Tables and cells are spelled by `whyfit._table.storing`.
"""

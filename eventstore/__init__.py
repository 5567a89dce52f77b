"""The SQLite log, and all that is read from it.

- Writing: `log`, with `schema`, `projections`, `views`, `bulk`, `files` and `forgetting`.
- Reading: `reader`, on `records`, on `database`; `usage`; and `format_1` for the events of version 0.1.0.
- Going through it again: `replay/`; `recording`, with `lines`.
"""

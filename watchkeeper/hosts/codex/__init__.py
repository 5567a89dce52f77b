"""Codex: a client of its daemon, a reader of its records, and hooks for the gate."""

"""Running the command that a person gave with `--until`, and telling what has changed since the last run."""

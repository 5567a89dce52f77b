"""opencode as a host. Its plugin keeps a journal of each session, and this package translates that."""

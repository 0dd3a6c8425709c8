"""A signed, append-only log with artifacts, independent of what its events mean."""

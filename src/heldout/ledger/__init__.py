"""A signed, append-only log with artifacts. It knows nothing of populations."""

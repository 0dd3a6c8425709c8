"""Reports: one self-contained HTML page, drawn from a score and the verified events."""

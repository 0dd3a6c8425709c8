"""Matching a detector's findings to cases. Nothing here does I/O."""

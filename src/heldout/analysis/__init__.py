"""Checks of a detector's evidence, the rungs of its findings, and its coverage. No labels."""

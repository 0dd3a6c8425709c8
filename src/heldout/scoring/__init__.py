"""Computes metrics and verdicts from labels and observations. It does no I/O."""

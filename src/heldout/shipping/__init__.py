"""Deciding whether a build may ship, and checking the evidence for that."""

"""Curation: deriving test cases from real fix commits, reviewing them, and freezing them.

No code from a repository is ever run.
"""

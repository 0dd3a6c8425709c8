"""Deriving cases from the commits of a clone. Nothing in a repository is ever run."""

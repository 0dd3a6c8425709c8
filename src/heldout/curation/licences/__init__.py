"""Finding out a repository's licence."""

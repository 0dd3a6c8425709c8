"""Finding repositories in a development tree."""

"""Rules on who may act: actors, keys, grants and their delegation."""

"""The files that users bring and take away, one format to a module."""

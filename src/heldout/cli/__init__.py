"""The command line: a thin layer that parses, calls one operation, and prints."""

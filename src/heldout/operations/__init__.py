"""The main steps of an evaluation, as functions. The command line prints their results."""

"""Deriving candidate cases from a clone's commits."""

"""Scoring development data with the same code as a real spend."""

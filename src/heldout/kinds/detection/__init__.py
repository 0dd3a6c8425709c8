"""Populations that test vulnerability detectors."""

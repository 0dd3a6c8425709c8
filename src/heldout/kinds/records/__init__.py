"""Populations of labelled records, which test classifiers."""

"""Confidence intervals, comparisons and power, computed from counts alone."""

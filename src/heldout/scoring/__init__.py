"""From labels and observations to metrics and decisions, for detectors. No I/O."""

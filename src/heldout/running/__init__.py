"""Run detectors in a sandbox on a population's inputs, and seal their output."""

"""Rules on a population's life, from its freeze to its spend."""

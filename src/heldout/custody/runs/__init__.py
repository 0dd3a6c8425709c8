"""Rules on blind runs and sealed observations."""

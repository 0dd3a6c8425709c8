"""Score development data with the same code that scores held-out data."""

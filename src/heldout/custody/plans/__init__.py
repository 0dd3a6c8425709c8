"""Rules on plans: their terms, metrics, gates and release decisions."""

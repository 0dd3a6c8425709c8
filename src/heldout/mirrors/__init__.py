"""Copy a ledger, move its home, and recover from a damaged store."""

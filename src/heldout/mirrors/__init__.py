"""Copying a ledger, moving its home, and recovering from a damaged store."""

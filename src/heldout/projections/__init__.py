"""Read-only views of the ledger's events. The same events always give the same bytes."""

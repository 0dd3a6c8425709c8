"""A user's connection to a ledger, and the steps that the operations share."""

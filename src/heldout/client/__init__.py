"""One user's connection to a ledger, and the steps that every operation shares."""

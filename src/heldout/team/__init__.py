"""Creating a ledger, and managing its keys and roles."""

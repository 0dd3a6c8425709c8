"""Rules on the ledger's home, its recovery, and who can read its sealed parts."""

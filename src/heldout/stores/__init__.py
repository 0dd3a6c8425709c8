"""The places where a ledger can be kept. None of them is trusted."""

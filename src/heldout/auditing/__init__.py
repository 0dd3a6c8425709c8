"""Verifying, explaining, proving and exporting a ledger."""

"""The folder, PostgreSQL and S3 stores that can hold a ledger."""

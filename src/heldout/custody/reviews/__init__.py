"""Rules on proposals, approvals and how much review each step needs."""

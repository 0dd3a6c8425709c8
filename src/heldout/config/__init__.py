"""The files that users write by hand: plans, contracts, policies and requests."""

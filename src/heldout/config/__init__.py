"""The pydantic models of the files that users write: plans, contracts, policies and requests."""

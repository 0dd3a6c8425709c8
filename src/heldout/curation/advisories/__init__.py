"""Reading known fixes from advisories and tables."""

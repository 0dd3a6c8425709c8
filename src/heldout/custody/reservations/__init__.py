"""Rules on which repositories and records may still be held out."""

"""From what users list and what arms report, to what is sealed."""

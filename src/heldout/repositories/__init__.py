"""Recording influence on repositories, and links between their names."""

"""Reading a detector's test cases, and freezing them."""

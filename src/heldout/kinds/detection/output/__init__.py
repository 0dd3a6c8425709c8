"""Reading what a detector wrote, and checking it before it is sealed."""

"""Reading git repositories without running anything in them."""

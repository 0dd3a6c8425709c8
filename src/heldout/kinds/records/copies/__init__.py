"""Finding records again after a tool has rounded or reformatted them."""

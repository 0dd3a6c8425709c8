"""What all commands share: options, tables, progress and the text of results."""

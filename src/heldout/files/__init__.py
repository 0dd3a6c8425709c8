"""What all readers of users' files share: text, tables, spellings and size limits."""

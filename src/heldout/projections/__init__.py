"""What the events say, as plain values. The same events always give the same bytes."""

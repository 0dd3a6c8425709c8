"""Evidence, the ladder and coverage. Nothing here knows a label, or any one family."""

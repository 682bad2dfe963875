"""The moves of a drain, for the command and the guard."""

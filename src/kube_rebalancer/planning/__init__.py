"""Decides which pods move, and why the others stay. No I/O."""

"""Finds steps. It knows the Goal interface, and no goal by name."""

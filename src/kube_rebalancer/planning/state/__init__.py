"""The cluster as planned so far."""

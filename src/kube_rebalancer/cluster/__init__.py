"""Reads from and writes to the API server."""

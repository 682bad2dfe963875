"""Reads from and writes to the API server, and reads saved files."""

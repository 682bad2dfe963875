"""Reads and writes files: policies, snapshots, and what kubectl printed or dumped."""

"""Finds out what will work on a cluster, by reads, access reviews and dry runs alone."""

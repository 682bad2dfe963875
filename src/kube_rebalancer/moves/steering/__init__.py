"""Sends a replacement to a chosen node, by webhook or by creating the pod ourselves."""

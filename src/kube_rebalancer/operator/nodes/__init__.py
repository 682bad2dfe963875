"""Notices nodes that are drained, return, or change."""

"""Durations, quantities, selectors and counts, to and from text."""

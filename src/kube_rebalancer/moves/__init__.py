"""Replaces one pod, or undoes the attempt. Knows nothing of planning."""

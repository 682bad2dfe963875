"""Whether a pod may move: never, not now, or by these strategies."""

"""The reasons to move a pod."""

"""What a maintenance does to its nodes between their drains."""

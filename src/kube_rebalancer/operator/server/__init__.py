"""What the operator serves: health, metrics and the admission webhooks."""

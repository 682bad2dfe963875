"""One run: plan, move, verify. Shared by the operator and `apply`."""

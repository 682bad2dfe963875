"""One drain, for the command and the operator."""

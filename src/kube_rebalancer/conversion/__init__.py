"""Turns a DeschedulerPolicy into the nearest RebalancePolicy, and says what differs. It does no I/O."""

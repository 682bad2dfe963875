"""The moves of a rebalance, which may follow a saved plan."""

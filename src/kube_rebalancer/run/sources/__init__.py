"""What supplies the executor with moves: a rebalance, which may follow a saved plan, or a drain."""

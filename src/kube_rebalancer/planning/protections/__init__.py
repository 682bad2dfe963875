"""May this pod move, and how? `order.py` lists the rules, and `candidates.py` applies them."""

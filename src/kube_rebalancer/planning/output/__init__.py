"""What planning tells its user: the plan, its notes, and the explanations."""

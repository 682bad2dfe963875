"""A model of kube-scheduler's default profile. No I/O."""

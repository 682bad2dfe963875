"""Real kubelets, containers and traffic around the sandbox's control plane. They need root."""

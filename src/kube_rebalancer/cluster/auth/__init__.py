"""Who we are to the cluster: kubeconfig credentials, exec plugins and impersonation."""

"""The RebalancePolicy, from whose types the CRD is generated."""

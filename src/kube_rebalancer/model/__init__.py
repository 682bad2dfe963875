"""Typed Kubernetes objects, the snapshot and the policy. No I/O."""

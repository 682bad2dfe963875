"""The Kubernetes objects that we read, with only the fields that we need."""

"""Rebalances a Kubernetes cluster after a drain. The Python modules are not a public interface."""

__version__ = "0.2.0"

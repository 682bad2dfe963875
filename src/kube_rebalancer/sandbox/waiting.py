"""A real control plane runs in real time."""

from functools import partial

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster import patience

poll_until = partial(patience.poll_until, Clock())

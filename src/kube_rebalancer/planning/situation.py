"""What planning depends on, beside the snapshot and the policy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from kube_rebalancer.model.cooldowns import Cooldowns
from kube_rebalancer.model.policy.spec import Policy


@dataclass(frozen=True, kw_only=True)
class Situation:
    now: datetime
    cooldowns: Cooldowns = field(default_factory=dict)
    steering: bool = False
    may_withdraw: bool = True
    """Whether we are permitted to take a pod out of its Services."""
    unsteerable: Mapping[str, str] = field(default_factory=dict)
    """By the key of a workload, why its Surges must do without steering."""
    older_policies: tuple[Policy, ...] = ()
    """Live policies with a prior claim on the nodes that they select."""
    namespaces: frozenset[str] = frozenset()
    """If there are any, only their pods may move."""
    leaving: frozenset[str] = frozenset()
    """The nodes that are being drained."""
    held_pools: frozenset[str] = frozenset()
    """The keys of the pools that a run is to leave alone, until their maintenance is over."""

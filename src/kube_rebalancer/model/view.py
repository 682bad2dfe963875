"""What is known of a cluster, from its API or from files."""

from dataclasses import dataclass, field
from datetime import datetime

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.cooldowns import Cooldowns
from kube_rebalancer.model.snapshot import Snapshot


@dataclass(kw_only=True)
class View:
    snapshot: Snapshot
    taken_at: datetime
    policies: list[Json] = field(default_factory=list)
    cooldowns: Cooldowns = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    """For each kind, the resource version from which a watch continues the snapshot."""
    warnings: list[str] = field(default_factory=list)

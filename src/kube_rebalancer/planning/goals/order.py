"""The goals, most important first."""

from kube_rebalancer.planning.goals.balance import Balance
from kube_rebalancer.planning.goals.evacuate import Evacuate
from kube_rebalancer.planning.goals.goal import Goal
from kube_rebalancer.planning.goals.make_room import MakeRoom
from kube_rebalancer.planning.goals.pack import Pack, PackLimits
from kube_rebalancer.planning.goals.placement_rules import Preferences, RequiredRules
from kube_rebalancer.planning.goals.recycle import Recycle
from kube_rebalancer.planning.goals.replica_spread import ReplicaSpread

GOALS: list[type[Goal]] = [
    Evacuate,
    RequiredRules,
    MakeRoom,
    PackLimits,
    Preferences,
    ReplicaSpread,
    Balance,
    Pack,
    Recycle,
]

"""The goals, most important first."""

from kube_rebalancer.planning.goals.balance import Balance
from kube_rebalancer.planning.goals.evacuate import Evacuate
from kube_rebalancer.planning.goals.goal import Goal
from kube_rebalancer.planning.goals.make_room import MakeRoom
from kube_rebalancer.planning.goals.pack import Pack, PackLimits
from kube_rebalancer.planning.goals.preferences import Preferences
from kube_rebalancer.planning.goals.recycle import Recycle
from kube_rebalancer.planning.goals.replica_spread import ReplicaSpread
from kube_rebalancer.planning.goals.required_rules import RequiredRules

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

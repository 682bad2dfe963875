"""For a small family of pools: the most nodes that can be emptied together, and where each pod goes."""

from collections import defaultdict
from itertools import product

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.goals.bin_packing import assign
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.spare_room import SpareRoom, room_by_resource
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.arrays import Floats, Mask

# Counted in work, so that the same cluster gets the same plan.
_MOST_PODS = 120
_TURNS_FOR_A_COUNT, _COUNTS_TRIED = 4000, 3
_TURNS_FOR_A_SET = (15, 150)
_TURNS_TO_BEGIN, _USUAL_PODS = 10, 40

Destinations = dict[str, int]
"""By the pod's UID."""


class TightPacking:
    """It knows sizes, fixed rules and the spread of replicas. The judge still rules on every move."""

    def __init__(self, state: ClusterState, family: Mask, leaving: dict[int, list[Candidate]]) -> None:
        self._state = state
        self._family = family
        self._in_use = family & state.loads.occupied
        self._leaving = leaving
        self._room = room_by_resource(state)
        self._zones = state.ledger.table.topology(names.ZONE).domain
        self._open: dict[str, Mask] = {}

    def best(self, sums: SpareRoom, order: list[int]) -> tuple[list[int], Destinations]:
        """Nothing if it finds no way, or there are too many pods to look."""
        most = sums.most_of(order, across_zones=True)
        if (pods := sum(len(self._leaving[node]) for node in most)) > _MOST_PODS:
            return [], {}
        for count in range(len(most) + 1, max(len(most) - _COUNTS_TRIED, 0), -1):
            turns = _TURNS_FOR_A_COUNT * min(1, _USUAL_PODS / max(pods, 1))
            sets = sorted(sums.sets_of(count, order), key=self._moves)
            for patience, nodes in product(_TURNS_FOR_A_SET, sets):
                found, spent = self._try(list(nodes), patience)
                if found:
                    return list(nodes), found
                if (turns := turns - spent - _TURNS_TO_BEGIN) <= 0:
                    break
        return [], {}

    def _moves(self, nodes: tuple[int, ...]) -> int:
        return sum(len(self._leaving[node]) for node in nodes)

    def _try(self, nodes: list[int], patience: int) -> tuple[Destinations, int]:
        pods, staying = [each for node in nodes for each in self._leaving[node]], self._in_use.copy()
        staying[nodes] = False
        allowed = np.array([self._open_to(each) for each in pods]) & staying
        sizes = [[e.mobility.replacement.held.get(name, 0) for e in pods] for name in self._room]
        room, siblings = list(self._room.values()), defaultdict(list)
        for place, each in enumerate(pods):
            siblings[each.mobility.workload.key].append(place)
        for places in siblings.values():
            left = self._spread([pods[each] for each in places], places, allowed, staying)
            if len(places) > 1:
                sizes.append([int(place in places) for place in range(len(pods))])
                room.append(left)
        at, turns = assign(np.array(sizes, float), np.array(room), allowed, patience)
        return {} if at is None else dict(zip((e.pod.uid for e in pods), at.tolist(), strict=True)), turns

    def _spread(self, replicas: list[Candidate], places: list[int], allowed: Mask, staying: Mask) -> Floats:
        """How many more each node may take. It closes other zones, so that the moves hold in any order."""
        ledger, shape, owner = self._state.ledger, replicas[0].shape, replicas[0].pod.owner
        held, left = np.zeros(ledger.table.size), np.full(ledger.table.size, float(len(replicas)))
        for node, count in ledger.replicas[owner.uid if owner else ""].items():
            held[node] = count * self._family[node]
        if shape.ports or any(e.required and not e.attracts and e.matches_holder for e in shape.terms):
            left[:] = 1
        if self._state.spec.balance.spread_replicas:
            usable = shape.placement.allowed & self._family
            zones = np.unique(self._zones[usable]).tolist()
            left = np.minimum(left, np.ceil(held.sum() / max((usable & staying).sum(), 1)) - held)
            for zone in (self._zones == each for each in zones):
                vacancies = max(int(np.ceil(held.sum() / len(zones)) - held[zone].sum()), 0)
                foreign = [at for at, each in zip(places, replicas, strict=True) if not zone[each.source]]
                allowed[foreign[vacancies:]] &= ~zone
        allowed[places] &= left >= 1
        return left

    def _open_to(self, candidate: Candidate) -> Mask:
        state, shape = self._state, candidate.mobility.replacement
        if candidate.pod.uid not in self._open:
            nodes = filters.feasible(state.ledger, shape) & ~state.destinations.barred(Strategy.SURGE)
            nodes &= state.platforms.known_to_run(candidate.shape, candidate.source)
            if rules := state.penalties.effect(candidate.pod, shape, np.arange(len(nodes))):
                nodes &= ~rules.breaks & (rules.preferred <= 0)
            self._open[candidate.pod.uid] = nodes
        return self._open[candidate.pod.uid]

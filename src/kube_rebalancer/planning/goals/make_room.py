"""No pod is Pending that could start if a few others made way."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
from msgspec.structs import replace

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.planning.goals.goal import Effect, Goal, Project
from kube_rebalancer.planning.output.findings import Findings, PendingPod
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.protections.rules import beyond_model
from kube_rebalancer.planning.reasons import Purpose, Refusal
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.arrays import Floats, Ints
from kube_rebalancer.scheduler.landing import forecast
from kube_rebalancer.scheduler.shape import Shape

_MOST_PODS_MOVED = 10
_LARGEST_COMBINED = 10
_SETS_FOR_A_NODE = 4
_MOST_SETS = 100


class MakeRoom(Goal):
    purpose = Purpose.ROOM
    objection = None
    urgent = True

    def __init__(self, state: ClusterState) -> None:
        super().__init__(state)
        self._ledger = state.ledger
        self._last_refusal = ""
        self._outcomes: dict[str, PendingPod] = {}

    @classmethod
    def is_on(cls, state: ClusterState) -> bool:
        return bool(state.pending)

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        return np.full(len(at), -1) if self.is_in_focus else None

    def cost(self, pool: Pool) -> tuple[float, ...]:
        shapes = Counter(self._ledger.shape(pod) for pod in self._needy() if self.is_in_focus)
        return (sum(n for shape, n in shapes.items() if not filters.feasible(self._ledger, shape).any()),)

    def projects(self, movable: Movable) -> Iterator[Project]:
        hopeless: dict[object, list[tuple[Shape, str]]] = defaultdict(list)
        for pod in self._needy():
            shape = self._ledger.shape(pod)
            alike = hopeless[self._ledger.demands_of(shape)]
            known = (why for other, why in alike if _is_no_larger(other, shape))
            why = self._why_not(pod, movable) or next(known, None)
            if not (why or self._reserve(pod, movable, "there is room for it")):
                self._last_refusal = "no pods that may move would make enough room"
                for project in islice(self._ways(shape, movable), _MOST_SETS):
                    yield project
                    moved = ", ".join("/".join(each.pod.key) for each in project.pods)
                    if pod.uid not in self.state.pending or self._reserve(
                        pod, movable, f"room is made by {moved}"
                    ):
                        break
                else:
                    alike.append((shape, why := self._last_refusal))
            if why:
                self._outcomes[pod.uid] = PendingPod(pod.namespace, pod.name, why)

    def note_refusal(self, project: Project, candidate: Candidate, why: Refusal) -> None:
        self._last_refusal = f"{'/'.join(candidate.pod.key)} would have to make way, but {why.message}"

    def report(self, findings: Findings, movable: Movable) -> None:
        findings.pending = sorted(self._outcomes.values(), key=lambda each: (each.namespace, each.pod))

    def _needy(self) -> list[Pod]:
        """In the scheduler's order."""
        waiting = (pod for uid, pod in self.state.pending.items() if uid not in self._ledger.pods)
        return sorted(waiting, key=lambda pod: (-pod.spec.priority, str(pod.created), pod.key))

    def _why_not(self, pod: Pod, movable: Movable) -> str | None:
        situation, min_age = self.state.situation, self.state.spec.protect.min_pod_age
        if pod.nominated:
            return f"the scheduler is making room for it on {pod.nominated}"
        if min_age and pod.created and pod.created > situation.now - min_age and not movable.ignore_waiting:
            return "it is younger than protect.minPodAge, and a node may be on its way"
        return beyond_model(self._ledger, pod)

    def _reserve(self, pod: Pod, movable: Movable, how: str) -> bool:
        """Books it where it fits, so that no later move counts on that room."""
        if not len(nodes := forecast(self._ledger, self._ledger.shape(pod)).nodes):
            return False
        name = self._ledger.table.names[nodes[0]]
        movable.settled_pods.add(pod.uid)
        self.state.replace(pod, replace(pod, node=name))
        self._outcomes[pod.uid] = PendingPod(pod.namespace, pod.name, how, name)
        return True

    def _ways(self, shape: Shape, movable: Movable) -> Iterator[Project]:
        """The fewest pods first, and then the node that lacks the least."""
        ledger, resources = self._ledger, list(shape.held)
        offered = np.array([ledger.table.allocatable(each) for each in resources], float)
        wanted = np.array([[shape.held[each]] for each in resources], float)
        lacking = np.maximum(np.array([ledger.requested[each] for each in resources]) + wanted - offered, 0)
        free, possible = (offered - [ledger.requested[e] for e in resources]).clip(0), ~ledger.table.all
        for pool in self.state.pools.pools:  # The pods that make way stay in their family of pools.
            possible |= pool.mask & (free[:, pool.family].sum(1) >= wanted[:, 0]).all()
        usable = np.flatnonzero(shape.placement.allowed & possible & (wanted <= offered).all(0))
        nodes = usable[np.argsort((lacking / wanted).sum(0)[usable], kind="stable")].tolist()
        choices: dict[int, _Choice | None] = {}
        for count in range(1, _MOST_PODS_MOVED + 1):
            for node in nodes:
                if node not in choices:
                    choices[node] = self._choice_on(node, shape, movable, lacking[:, node])
                for pods in choice.sets_of(count) if (choice := choices[node]) else ():
                    with ledger.supposing(absent=[each.pod for each in pods]):
                        enough = filters.feasible(ledger, shape)[node]
                    if enough:
                        yield Project(node, pods)

    def _choice_on(self, node: int, shape: Shape, movable: Movable, lacking: Floats) -> "_Choice | None":
        ledger, candidates = self._ledger, movable.on(node)
        is_plain = not (shape.terms or shape.ports or ledger.rules_about(shape.cohort))
        pods = () if is_plain else ledger.pods_on[node].values()
        clashing = [pod for pod in pods if _clash(shape, ledger.shape(pod))]
        must = [each for each in candidates if each.pod in clashing]
        if len(must) < len(clashing):
            return None
        return _Choice(must, [e for e in candidates if e.pod not in clashing], list(shape.held), lacking)


class _Choice:
    """The pods of one node that must go, and those of which enough must."""

    def __init__(
        self, must: list[Candidate], may: list[Candidate], resources: list[str], lacking: Floats
    ) -> None:
        def sizes(pods: list[Candidate]) -> Floats:
            rows = [[each.shape.held.get(name, 0) for name in resources] for each in pods]
            return np.array(rows, float).reshape(-1, len(resources))

        self._must = must
        self._may = sorted(may, key=lambda each: each.pod.key)
        lacking = lacking - sizes(must).sum(0)
        self._shares = sizes(self._may)[:, lacking > 0] / lacking[lacking > 0]
        """By pod, how much it frees of each thing that is lacking."""
        most = np.cumsum(-np.sort(-self._shares, 0), 0)
        self._fewest = 1 + int(np.count_nonzero((most < 1).any(1)))

    def sets_of(self, count: int) -> list[list[Candidate]]:
        """The smallest pods that are enough, since they are the likeliest to fit elsewhere."""
        extra, shares = count - len(self._must), self._shares
        if not shares.shape[1]:
            return [self._must] * (extra == 0)
        if not self._fewest <= extra <= len(shares):
            return []
        largest = np.argsort(-np.minimum(shares, 1).sum(1), kind="stable").tolist()
        sets = np.array(list(combinations(largest if extra == 1 else largest[:_LARGEST_COMBINED], extra)))
        freed = shares[sets].sum(1)
        enough = np.flatnonzero((freed >= 1 - 1e-9).all(1))
        best = enough[np.argsort(freed[enough].sum(1), kind="stable")[:_SETS_FOR_A_NODE]]
        return [[*self._must, *(self._may[each] for each in chosen)] for chosen in sets[best].tolist()]


def _is_no_larger(one: Shape, other: Shape) -> bool:
    return all(size <= other.held.get(name, 0) for name, size in one.held.items())


def _clash(one: Shape, other: Shape) -> bool:
    def repels(holder: Shape, target: Shape) -> bool:
        return any(
            term.required
            and not term.attracts
            and term.matcher.matches(target.cohort.namespace, target.cohort.labels)
            for term in holder.terms
        )

    ports = bool(one.ports) and not {each[:2] for each in one.ports}.isdisjoint(
        each[:2] for each in other.ports
    )
    return ports or bool((one.terms or other.terms) and (repels(one, other) or repels(other, one)))

"""Prometheus metrics. No label takes a pod's or a node's name, so their number stays small."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.operator.guard.holds import Decision
from kube_rebalancer.planning.output.plan import Plan, PlannedMove
from kube_rebalancer.run.result import Ending, MoveResult

_PREFIX = "kube_rebalancer_"


class Metrics:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.in_flight: dict[tuple[str, str], float] = {}
        """When each move in flight started, by pod."""
        self._by_policy: list[Gauge | Counter] = []
        by_pool = ("policy", "pool", "resource")
        self.leader = self._gauge("leader", "1 on the replica that holds the Lease and can renew it.")
        self.ready = self._gauge("policy_ready", "1 while the policy's Ready condition holds.", "policy")
        self.tolerance = self._gauge("tolerance_points", "The policy's tolerance.", "policy")
        self.imbalance = self._gauge(
            "imbalance_points", "Fullest minus emptiest node, at the last plan.", *by_pool
        )
        self.fixable = self._gauge(
            "fixable_imbalance_points", "How much of it the last plan would remove.", *by_pool
        )
        self.due_since = self._gauge(
            "due_since_timestamp_seconds", "When a run became due; 0 if none is, or none may start.", "policy"
        )
        self.last_success = self._gauge(
            "last_success_timestamp_seconds",
            "When a run last ended with no failure; 0 if none has.",
            "policy",
        )
        self.moves = self._counter("moves", "Moves that have ended.", "policy", "strategy", "outcome")
        self.runs = self._counter("runs", "Runs that have ended.", "policy", "result")
        self.mispredictions = self._counter(
            "mispredictions", "Replacements that landed against a prediction.", "policy"
        )
        self.planning = Histogram(
            f"{_PREFIX}planning_seconds",
            "Time to make a whole plan, without reading the cluster.",
            buckets=(0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 120),
            registry=self.registry,
        )
        self.held_pods = self._gauge("guard_held_pods", "Pods whose eviction waits for a Surge.")
        self.guard_answers = Counter(
            f"{_PREFIX}guard_answers",
            "Evictions that the guard has judged.",
            ["decision"],
            registry=self.registry,
        )
        for decision in Decision:
            self.guard_answers.labels(decision)
        self.guard_seconds = Histogram(
            f"{_PREFIX}guard_seconds",
            "Time to judge an eviction.",
            buckets=(0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2),
            registry=self.registry,
        )
        self._gauge("moves_in_flight", "Moves that have started and not ended.").set_function(
            lambda: len(self.in_flight)
        )
        self._gauge("oldest_move_in_flight_seconds", "Age of the oldest such move; 0 if none.").set_function(
            self._oldest
        )

    def add_policy(self, policy: str) -> None:
        """Counters start at zero, or `increase` would miss their first event."""
        self.mispredictions.labels(policy)
        self.last_success.labels(policy)
        for ending in Ending:
            self.runs.labels(policy, ending)
        for strategy in (Strategy.SURGE, Strategy.EVICT, Strategy.SCALE_CYCLE):
            for outcome in Outcome:
                self.moves.labels(policy, strategy, outcome)

    def remove_policy(self, policy: str) -> None:
        for metric in self._by_policy:
            metric.remove_by_labels({"policy": policy})

    def move_started(self, move: PlannedMove) -> None:
        self.in_flight[move.namespace, move.pod] = self._clock.monotonic()

    def move_ended(self, policy: str, result: MoveResult) -> None:
        self.in_flight.pop((result.namespace, result.pod), None)
        self.moves.labels(policy, result.strategy, result.outcome).inc()
        self.mispredictions.labels(policy).inc(result.mispredicted)

    def set_plan(self, policy: str, plan: Plan) -> None:
        self.tolerance.labels(policy).set(plan.tolerance_points)
        for metric in (self.imbalance, self.fixable):
            metric.remove_by_labels({"policy": policy})
        for pool in () if plan.packing else plan.pools:  # A packed pool is uneven on purpose.
            for resource, points in pool.before.items():
                self.imbalance.labels(policy, pool.name, resource).set(points)
                self.fixable.labels(policy, pool.name, resource).set(max(points - pool.after[resource], 0))

    def _oldest(self) -> float:
        now = self._clock.monotonic()
        return now - min(list(self.in_flight.values()), default=now)

    def _gauge(self, name: str, description: str, *labels: str) -> Gauge:
        gauge = Gauge(_PREFIX + name, description, labels, registry=self.registry)
        if labels:
            self._by_policy.append(gauge)
        return gauge

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        counter = Counter(_PREFIX + name, description, labels, registry=self.registry)
        self._by_policy.append(counter)
        return counter

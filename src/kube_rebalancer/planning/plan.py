"""The plan, as the command line and the policy's status show it."""

from enum import StrEnum

from msgspec import field

from kube_rebalancer.model.document import Document, Record
from kube_rebalancer.model.policy import PolicySpec, Strategy
from kube_rebalancer.model.quantity import CPU, MEMORY
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.judge import Proposal
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.search import Search
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.forecast import Certainty
from kube_rebalancer.scheduler.ledger import Ledger

_IN_TOLERANCE = Refusal(Reason.WITHIN_TOLERANCE, "its node is within the tolerance of the emptiest")
_AT_LIMIT = Refusal(Reason.MOVE_LIMIT, "the plan reached limits.maxMoves first")


class State(StrEnum):
    WITHIN_TOLERANCE = "WithinTolerance"
    FIXABLE = "Fixable"
    BLOCKED = "Blocked"
    NO_POOLS = "NoPools"


class Imbalance(Record):
    before: float
    after: float


class WorkloadName(Record):
    kind: str
    name: str


class Move(Record, kw_only=True):
    namespace: str
    pod: str
    workload: WorkloadName
    source: str = field(name="from")
    to: str
    strategy: Strategy
    reason: Purpose
    certainty: Certainty
    candidates: list[str] = []


class Skipped(Record):
    namespace: str
    pod: str
    node: str
    reason: Reason
    message: str
    temporary: bool = False


class PoolChange(Record):
    name: str
    nodes: int
    before: dict[str, float]
    after: dict[str, float]


class NodeChange(Record):
    name: str
    pool: str
    before: dict[str, float]
    after: dict[str, float]


class Plan(Document):
    state: State
    tolerance_points: int
    imbalance: Imbalance
    move_count: int
    more_later: bool
    """Whether moves remain that must wait, or that exceed `maxMoves`."""
    pools: list[PoolChange]
    nodes: list[NodeChange]
    moves: list[Move]
    skipped: list[Skipped]
    notes: list[str]


def make_plan(snapshot: Snapshot, spec: PolicySpec, situation: Situation) -> Plan:
    search = Search(snapshot, spec, situation)
    loads, pools, table = search.judge.loads, search.pools.pools, search.ledger.table

    def points(fractions: list[float]) -> dict[str, float]:
        return {name: to_points(each) for name, each in zip(loads.resources, fractions, strict=True)}

    notes = accounting_notes(search.ledger)
    notes += [
        f"No node in any pool offers {resource}, so it is not balanced."
        for resource in loads.resources
        if pools and not table.allocatable(resource)[search.pools.pooled].any()
    ]
    imbalance, load = loads.imbalance(), loads.load.T.tolist()
    gaps = [loads.gaps(pool).tolist() for pool in pools]
    moves, at_limit = _book_moves(search)
    skipped = _skipped(search, at_limit=at_limit)
    more_later = at_limit or (any(each.temporary for each in skipped) and search.would_move_later())
    if not pools:
        state = State.NO_POOLS
    elif moves or more_later:
        state = State.FIXABLE
    else:
        state = State.BLOCKED if imbalance > loads.tolerance else State.WITHIN_TOLERANCE
    return Plan(
        state=state,
        tolerance_points=spec.balance.tolerance_points,
        imbalance=Imbalance(to_points(imbalance), to_points(loads.imbalance())),
        move_count=len(moves),
        more_later=more_later,
        pools=[
            PoolChange(pool.name, len(pool.nodes), points(before), points(loads.gaps(pool).tolist()))
            for pool, before in zip(pools, gaps, strict=True)
        ],
        nodes=[
            NodeChange(table.names[node], pool.name, points(load[node]), points(loads.load[:, node].tolist()))
            for pool in pools
            for node in pool.nodes
        ],
        moves=moves,
        skipped=skipped,
        notes=notes,
    )


def to_points(fraction: float) -> float:
    return round(100 * fraction, 1)


def describe_move(proposal: Proposal, node_names: list[str]) -> Move:
    pod, workload = proposal.candidate.pod, proposal.candidate.mobility.workload
    return Move(
        namespace=pod.namespace,
        pod=pod.name,
        workload=WorkloadName(workload.kind, workload.name),
        source=pod.node,
        to=node_names[proposal.destination],
        strategy=proposal.strategy,
        reason=proposal.purpose,
        certainty=proposal.certainty,
        candidates=[node_names[node] for node in proposal.possible]
        if proposal.certainty == Certainty.TIED
        else [],
    )


def accounting_notes(ledger: Ledger) -> list[str]:
    requests = (ledger.shape(pod).requests for pod in ledger.pods.values())
    if unsized := sum(CPU not in each and MEMORY not in each for each in requests):
        counted = f"{unsized} of {len(ledger.pods)} pods request no CPU or memory, and so count as no load"
        return [f"{counted}: every figure is of requests, not of usage."]
    return []


def _book_moves(search: Search) -> tuple[list[Move], bool]:
    moves: list[Move] = []
    while proposal := search.next_move():
        if len(moves) + proposal.moves_needed > search.spec.limits.max_moves:
            return moves, True
        moves.append(describe_move(proposal, search.ledger.table.names))
        search.book(proposal, proposal.replacement(search.ledger.table.names))
    return moves, False


def _skipped(search: Search, *, at_limit: bool) -> list[Skipped]:
    loads = search.judge.loads
    skipped = []
    for pods, excess in zip(search.ledger.pods_on, loads.excess().tolist(), strict=True):
        untried = _AT_LIMIT if at_limit and excess > loads.tolerance else _IN_TOLERANCE
        for pod in list(pods.values()):  # Asking why takes a pod off the books for a moment.
            if pod.uid not in search.settled_pods:
                refusal = search.candidates.assess(pod)
                if not isinstance(refusal, Refusal):
                    refusal = refusal.waiting or search.why_it_stays(refusal) or untried
                skipped.append(Skipped(pod.namespace, pod.name, pod.node, *refusal))
    return sorted(skipped, key=lambda each: (each.namespace, each.pod))

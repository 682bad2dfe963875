"""What comes before a maintenance: its nodes, its lock, and what an interrupted one has left."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from kube_rebalancer.cli.inputs import Inputs
from kube_rebalancer.cli.output import is_confirmed, tell
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.client.retry import poll_until
from kube_rebalancer.cluster.lease.lease import Lease, LeaseHeld
from kube_rebalancer.cluster.snapshot_reader import read_view
from kube_rebalancer.model import names
from kube_rebalancer.model.errors import InputError, RebalancerError, quoted
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import AWAITING_ITS_TURN
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.planning.maintenance.night import MaintenancePlan, plan_maintenance
from kube_rebalancer.run.executor import clean_up
from kube_rebalancer.run.maintenance.progress import FORMAT, NodeMarks, Progress, Stage, progress_in

_SECONDS_TO_SETTLE = 10


@dataclass(frozen=True, kw_only=True)
class Selection:
    request: DrainRequest
    resume: bool
    most: int
    is_percentage: bool

    @classmethod
    def parse(cls, request: DrainRequest, max_unavailable: str, *, resume: bool) -> "Selection":
        found = re.fullmatch(r"([1-9][0-9]{0,5})|([1-9][0-9]?|100)%", max_unavailable)
        if not found:
            raise InputError(
                f"--max-unavailable: {quoted(max_unavailable)} is not a count or a percentage above 0"
            )
        return cls(
            request=request, resume=resume, most=int(found[1] or found[2]), is_percentage=bool(found[2])
        )

    def width(self, nodes: int) -> int:
        return max(nodes * self.most // 100, 1) if self.is_percentage else self.most

    def check(self, snapshot: Snapshot) -> tuple[frozenset[str], dict[str, Progress]]:
        """All its nodes, and how far each has come."""
        progress = progress_in(snapshot.all(kinds.NODE))
        if progress and not self.resume:
            raise RebalancerError(
                f"a maintenance of {counted(len(progress), 'node')} is under way or was interrupted; "
                "go on with --resume, or give it up with --abort"
            )
        if not self.resume:
            return self.request.nodes_in(snapshot), {}
        if not progress:
            raise RebalancerError("there is no maintenance to resume")
        listed = (name for each in progress.values() for name in each.all_nodes)
        return frozenset({*progress, *(e for e in listed if snapshot.get(kinds.NODE, "", e))}), progress

    def plan(
        self, inputs: Inputs, request: DrainRequest, *, steering: bool
    ) -> tuple[MaintenancePlan, dict[str, list[str]]]:
        snapshot = inputs.view.snapshot
        nodes, progress = self.check(snapshot)
        stages = {name: progress.get(name, Progress(FORMAT, Stage.WAITING)).stage for name in nodes}
        begun = {
            name: progress[name].was_cordoned
            for name in nodes
            if stages[name] not in (Stage.WAITING, Stage.DONE)
        }
        return plan_maintenance(
            snapshot,
            inputs.policy,
            inputs.situation(steering=steering, ignore_cooldowns=request.ignore_cooldowns),
            request,
            [name for name in nodes if stages[name] != Stage.DONE],
            width=self.width(len(nodes)),
            begun=begun if set(stages.values()) != {Stage.WAITING} else None,
        )


@contextmanager
def locked(api: Api) -> Iterator[Api]:
    """A Lease of its own, since the one for moves goes back to the operator between two drains."""
    with ExitStack() as stack:
        try:
            guarded = stack.enter_context(Lease(api, "maintain", name=names.MAINTENANCE_LEASE_NAME).briefly())
        except LeaseHeld as held:
            raise RebalancerError(f"another `maintain` is running: {held}") from None
        yield guarded


def undo_moves(api: Api) -> None:
    with Lease(api, "drain").briefly(lambda: True) as guarded:
        clean_up(guarded)


def settled(api: Api, read: Callable[[], Inputs]) -> Inputs:
    """A move that has just been undone looks like a rollout, for which a forecast would promise less."""
    undo_moves(api)

    def is_at_rest() -> bool:
        deployments = read_view(api, [kinds.DEPLOYMENT]).snapshot.all(kinds.DEPLOYMENT)
        return all(
            each.status.replicas == each.status.available_replicas == each.spec.replicas
            for each in deployments
        )

    poll_until(api.clock, is_at_rest, _SECONDS_TO_SETTLE)
    return read()


def decide_on_reruns(marks: NodeMarks, rerun: bool | None) -> dict[str, Stage]:
    """The stage from which each node goes on whose command has not ended well. --yes is no answer to this."""
    stages = dict.fromkeys(marks.at(Stage.FAILED), Stage.RETURNING if rerun is False else Stage.DRAINING)
    stages |= dict.fromkeys(marks.at(Stage.OVERDUE), Stage.DRAINING if rerun else Stage.RETURNING)
    for name in marks.at(Stage.RUNNING):
        unknown = f"the command for {name} was started, and how it ended is not known"
        try:
            again = is_confirmed(f"T{unknown[1:]}. Run it again?") if rerun is None else rerun
        except InputError:
            raise RebalancerError(f"{unknown}; look at the node, and add --rerun or --no-rerun") from None
        stages[name] = Stage.DRAINING if again else Stage.RETURNING
    return stages


def abort(api: Api) -> None:
    """It uncordons nothing, since only a person can tell whether a node is fit."""
    with locked(api) as guarded:
        nodes = read_view(api, [kinds.NODE]).snapshot.all(kinds.NODE)
        marked = [
            e
            for e in nodes
            if names.MAINTENANCE in e.metadata.annotations or AWAITING_ITS_TURN in e.spec.taints
        ]
        if not marked:
            tell("There is no maintenance to abort.")
            return
        undo_moves(api)
        NodeMarks(guarded, {}).remove(each.name for each in marked)
    tell(f"Took the marks off {counted(len(marked), 'node')}.")
    is_done = f'"{Stage.DONE}"'
    if left := [e.name for e in marked if is_done not in e.metadata.annotations.get(names.MAINTENANCE, "")]:
        tell(f"Not maintained: {' '.join(left)}")
    if cordoned := [each.name for each in marked if each.spec.unschedulable]:
        tell(f"Still cordoned; to undo that: kubectl uncordon {' '.join(cordoned)}")

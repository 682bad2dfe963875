"""Takes a wave's nodes from the end of their drain to Done: the command, the return, and the recovery."""

import math
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta

import msgspec

from kube_rebalancer.cluster.client.api import Api, is_transient
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.duration import format_duration
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.planning.protections.owners import workload_of
from kube_rebalancer.planning.protections.strategies import Strategies
from kube_rebalancer.run.chronicle import Chronicle
from kube_rebalancer.run.maintenance.command import NodeCommand
from kube_rebalancer.run.maintenance.progress import NodeMarks, Stage
from kube_rebalancer.scheduler.volumes import claim_names
from kube_rebalancer.workloads.known_operators import operator_of
from kube_rebalancer.workloads.workload import Stray

_LOOK_SECONDS = 0.25
_REPEAT_SECONDS = 30
_DETACH = timedelta(minutes=2)


@dataclass(frozen=True, kw_only=True)
class Procedure:
    command: Sequence[str]
    awaits_reboot: bool
    node_timeout: timedelta
    """For the command, and again for the node's return."""
    ready_timeout: timedelta


class Stopped(RebalancerError):
    """The message names the next step."""


class WaveRunner:
    def __init__(
        self,
        api: Api,
        marks: NodeMarks,
        chronicle: Chronicle,
        procedure: Procedure,
        interrupt: threading.Event,
        say: Callable[[str], None],
    ) -> None:
        self._api = api
        self._clock = api.clock
        self._marks = marks
        self._chronicle = chronicle
        self._procedure = procedure
        self._interrupt = interrupt
        self._say = say

    def open(self, snapshot: Snapshot, nodes: Collection[str]) -> None:
        """Writes down what must be so again afterwards."""
        chronicle, budgets = self._chronicle, Strategies(snapshot).budgets
        pods = [
            e for e in snapshot.pods.values() if e.node in nodes and e.owner and e.serving and not e.is_task
        ]
        for name in nodes:
            own, node = [each for each in pods if each.node == name], snapshot.get(kinds.NODE, "", name)
            managed = (e for e in own if operator_of(e) or isinstance(workload_of(snapshot, e), Stray))
            self._marks.advance(
                name,
                Stage.DRAINING,
                was_cordoned=bool(node and node.spec.unschedulable),
                ready={key: chronicle.ready(key) for key in map(chronicle.key_of, own)},
                budgets=sorted(
                    {"/".join(b.key) for e in managed for b in budgets(e) if b.status.disruptions_allowed}
                ),
            )

    def finish(self, snapshot: Snapshot) -> None:
        """From whatever stage each node is in. One that fails stops none of those that are under way."""
        marks = self._marks
        if drained := marks.at(Stage.DRAINING):
            self._await_detachment(snapshot, drained)
        failures = self._run_commands(drained)
        failures += self._await_return(marks.at(Stage.RETURNING, Stage.OVERDUE))
        if not failures:
            failures += self._await_recovery(marks.at(Stage.RECOVERING))
        if failures:
            raise Stopped(a_few(failures, 3))

    def _await_detachment(self, snapshot: Snapshot, nodes: list[str]) -> None:
        """A volume that is still attached to a node that is off keeps its pod waiting for six minutes."""
        feed = self._chronicle.feed
        staying = (e for e in snapshot.pods.values() if e.node in nodes and feed.latest(e))
        in_use = {volume for pod in staying for volume in _volumes_of(snapshot, pod)}

        def attached() -> list[str]:
            specs = (each["spec"] for each in self._api.impatient().items(kinds.ATTACHMENT.path()))
            sources = ((each["nodeName"], each["source"].get("persistentVolumeName")) for each in specs)
            return [
                f"{node}: {volume} to be detached"
                for node, volume in sources
                if node in nodes and volume and volume not in in_use
            ]

        if left := self._wait(attached, _DETACH):
            self._say(f"Going on without waiting for {a_few(left)}.")

    def _run_commands(self, nodes: list[str]) -> list[str]:
        running, failures = dict[str, NodeCommand](), list[str]()
        for name in nodes:
            node = self._read(name)
            if self._interrupt.is_set() or not (node and node[0].spec.unschedulable):
                failures += [f"{name} is gone, or somebody has uncordoned it"] * (
                    not self._interrupt.is_set()
                )
                continue
            self._marks.advance(name, Stage.RUNNING, boot_id=node[1])
            self._say(f"{name}: running the command.")
            try:
                running[name] = NodeCommand(self._procedure.command, name, self._relay_for(name))
            except OSError as error:
                self._marks.advance(name, Stage.FAILED)
                failures.append(f"the command for {name} could not be started: {error.strerror}")

        def unfinished() -> list[str]:
            for name, command in list(running.items()):
                if (code := command.exit_code()) is not None:
                    self._marks.advance(name, Stage.FAILED if code else Stage.RETURNING)
                    failures.extend([f"the command for {name} exited with {code}"] if code else [])
                    del running[name]
            return [f"{name}: the command to end" for name in running]

        self._wait(unfinished, self._procedure.node_timeout, interruptible=False)
        for name, command in running.items():
            command.stop()
            failures.append(f"the command for {name} did not end within {self._timeout}, and was stopped")
        return failures

    def _await_return(self, nodes: list[str]) -> list[str]:
        marks, away = self._marks, list(nodes)

        def absent() -> list[str]:
            for name in [each for each in away if self._is_back(each)]:
                marks.advance(
                    name, Stage.RECOVERING, cordoned=None if marks.progress[name].was_cordoned else False
                )
                self._say(
                    f"{name}: back{', and cordoned as before' if marks.progress[name].was_cordoned else ''}."
                )
                away.remove(name)
            return [f"{name}: its return" for name in away]

        self._wait(absent, self._procedure.node_timeout)
        for name in away:
            marks.advance(name, Stage.OVERDUE)
        how = "Ready with a new boot ID" if self._procedure.awaits_reboot else "Ready"
        return [f"{name} was not {how} within {self._timeout}" for name in away]

    def _await_recovery(self, nodes: list[str]) -> list[str]:
        marks, timeout = self._marks, self._procedure.ready_timeout
        self._wait(lambda: [f"{name}: {each}" for name in nodes for each in self._lacking(name)], timeout)
        failures = []
        for name in nodes:
            if lacking := self._lacking(name):
                marks.advance(name, Stage.RETURNING, cordoned=True)
                failures.append(
                    f"after {name}, it waited {format_duration(timeout)} in vain for {a_few(lacking)}"
                )
            else:
                marks.advance(name, Stage.DONE, boot_id="", ready={}, budgets=[])
        return failures

    def _lacking(self, node: str) -> list[str]:
        chronicle, progress = self._chronicle, self._marks.progress[node]
        if chronicle.feed.blind:
            return ["the API server"]
        # What is tied to a node that stays cordoned cannot come back.
        counts = {} if progress.was_cordoned else progress.ready
        short = [
            f"{key.partition('@')[0]} to have {n} Ready"
            for key, n in counts.items()
            if chronicle.lacks(key, n)
        ]
        for title in progress.budgets if not progress.was_cordoned else ():
            namespace, _, name = title.partition("/")
            budget = chronicle.feed.get(kinds.BUDGET, (namespace, name))
            short += [f"the budget {title} to open"] * (not (budget and budget.status.disruptions_allowed))
        return short

    def _is_back(self, name: str) -> bool:
        if not (found := self._read(name)):
            return False
        node, boot_id = found
        has_rebooted = boot_id not in ("", self._marks.progress[name].boot_id)
        return not node.uncordoned().unwell and (has_rebooted or not self._procedure.awaits_reboot)

    def _read(self, name: str) -> tuple[Node, str] | None:
        """Afresh, with its boot ID."""
        found = self._api.find(kinds.NODE.path(name=name))
        return (
            (msgspec.convert(found, Node), found["status"].get("nodeInfo", {}).get("bootID", ""))
            if found
            else None
        )

    def _wait(
        self, awaited: Callable[[], list[str]], span: timedelta, *, interruptible: bool = True
    ) -> list[str]:
        """Gives what is left when time is up. The API server may be away, as when its own node reboots."""
        clock = self._clock
        deadline, said = clock.monotonic() + span.total_seconds(), clock.monotonic() - _REPEAT_SECONDS + 2
        while True:
            if interruptible and self._interrupt.is_set():
                raise Stopped("the process was asked to stop")
            try:
                waits = awaited()
            except RebalancerError as error:
                if not is_transient(error):
                    raise
                waits = ["the API server"]
            if not waits or (left := deadline - clock.monotonic()) <= 0:
                return waits
            if clock.monotonic() - said >= _REPEAT_SECONDS:
                said, within = clock.monotonic(), format_duration(timedelta(seconds=math.ceil(left)))
                self._say(f"Waiting for up to {within}: {a_few(waits)}.")
            clock.sleep(_LOOK_SECONDS)

    def _relay_for(self, node: str) -> Callable[[str], None]:
        return lambda line: self._say(f"[{node}] {line}")

    @property
    def _timeout(self) -> str:
        return format_duration(self._procedure.node_timeout)


def _volumes_of(snapshot: Snapshot, pod: Pod) -> list[str]:
    claims = (snapshot.get(kinds.CLAIM, pod.namespace, name) for name in claim_names(pod))
    return [each.spec.volume_name for each in claims if each]

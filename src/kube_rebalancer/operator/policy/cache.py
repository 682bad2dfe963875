"""The one cache of policies. kopf feeds it, and the controller and the guard read it."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Occasion, Policy, parse_policy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.drain.terms import covers
from kube_rebalancer.run.policies import seniority


class PolicyCache:
    """One thread writes, and any may read."""

    def __init__(self) -> None:
        self.stored: list[Json] | None = None
        """None until they have been listed. It is replaced, and never changed."""
        self.on_change: Callable[[], None] = lambda: None
        self._acting: list[Policy] = []

    def replace(self, stored: Iterable[Json]) -> None:
        present = [each for each in stored if "deletionTimestamp" not in each["metadata"]]
        valid = []
        for each in present:
            with suppress(InputError):  # Its reconciler says so.
                valid.append(parse_policy(each))
        acting = (each for each in valid if not each.suspended)
        self._acting = sorted(acting, key=lambda each: (each.dry_run, seniority(each)))
        self.stored = sorted(present, key=lambda each: each["metadata"]["name"])
        self.on_change()

    def note(self, policy: Json, *, deleted: bool) -> None:
        if not deleted and policy in (self.stored or ()):
            return  # kopf repeats each item of a list.
        others = [each for each in self.stored or () if each["metadata"]["uid"] != policy["metadata"]["uid"]]
        self.replace(others if deleted else [*others, policy])

    def on(self, occasion: Occasion) -> list[Policy]:
        """Those that act on a drain then: the live ones first, and then the older."""
        return [each for each in self._acting if occasion in each.spec.evacuate.when]

    def for_pod(self, occasion: Occasion, snapshot: Snapshot, pod: Pod, node: Node) -> Policy | None:
        return next((each for each in self.on(occasion) if covers(each.spec, snapshot, pod, node)), None)

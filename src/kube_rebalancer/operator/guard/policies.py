"""Which policy, if any, has a say when a pod is to leave its node."""

from collections.abc import Iterable
from contextlib import suppress

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Occasion, Policy, parse_policy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.drain.terms import covers
from kube_rebalancer.run.policies import seniority


class DrainPolicies:
    """The policies that act on drains: the live ones first, and then the older."""

    def __init__(self, stored: Iterable[Json] = ()) -> None:
        policies = []
        for each in stored:
            with suppress(InputError):  # Its reconciler says so.
                policies.append(parse_policy(each))
        acting = (each for each in policies if not (each.suspended or each.metadata.deletion_timestamp))
        self._policies = sorted(acting, key=lambda each: (each.dry_run, seniority(each)))

    def on(self, occasion: Occasion) -> list[Policy]:
        return [each for each in self._policies if occasion in each.spec.evacuate.when]

    def for_pod(self, occasion: Occasion, snapshot: Snapshot, pod: Pod, node: Node) -> Policy | None:
        return next((each for each in self.on(occasion) if covers(each.spec, snapshot, pod, node)), None)

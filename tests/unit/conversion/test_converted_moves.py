"""On a cluster where the original would evict, what it was converted to moves pods, and spares the same."""

from datetime import timedelta

import pytest

from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from tests.support.builders import merged
from tests.support.descheduler import OCCASIONS, SPARED, converted, occasion_for
from tests.support.offline import NOW, expand, snapshot_of


def after_a_day(item):
    """The first replica of each workload has restarted often."""
    if item["kind"] != "Pod":
        return merged(item, {"status": {"phase": "Bound"}}) if "Volume" in item["kind"] else item
    restarts = [{"name": "app", "restartCount": 50 * item["metadata"]["name"].endswith("-0")}]
    born = {"creationTimestamp": (NOW - timedelta(days=1)).isoformat()}
    return merged(item, {"metadata": born, "status": {"containerStatuses": restarts}})


@pytest.mark.parametrize("name", OCCASIONS)
@pytest.mark.parametrize("order", [1, -1], ids=["in order", "reversed"])
def test_each_converted_policy_moves_pods_whichever_is_made_first(name, order):
    document, plugin = OCCASIONS[name]
    snapshot = snapshot_of([*map(after_a_day, expand(occasion_for(plugin)))])
    policies = [parse_policy(each) for each in converted(document).policies][::order]
    for place, policy in enumerate(policies):
        situation = Situation(now=NOW, steering=True, older_policies=tuple(policies[:place]))
        moved = {each.workload.name for each in make_plan(snapshot, policy.spec, situation).moves}
        assert moved, policy.name
        assert moved.isdisjoint(SPARED)
        assert not policy.suspended

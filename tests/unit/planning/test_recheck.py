"""A move that is about to start while the old pods of earlier ones are still leaving."""

import pytest

from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Hold, Traffic
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.builders import node, pod, policy, singles
from tests.support.offline import NOW, expand, snapshot_of


def checked_beside(old_pods, *, steering=False):
    """Node b is a little emptier than c. The old pods are given as their CPU, by node."""
    cluster = [*map(node, "abc"), *singles(6, "400m", "400Mi"), pod("resident", "200m", "200Mi", on="c")]
    leaving = [pod(f"old-{on}", f"{size}m", f"{size}Mi", on=on) for on, size in old_pods.items()]
    going = [each for each in snapshot_of(expand([*cluster, *leaving])).pods.values() if "old" in each.name]
    ledger = Ledger(snapshot_of(expand(cluster)))
    supply = StepSupply(ledger, parse_policy(policy()).spec, Situation(now=NOW, steering=steering))
    move = supply.judge.propose_to(supply.movable.on(ledger.table.index["a"])[0], ledger.table.index["b"])
    answer = supply.recheck(move, Traffic(going=going))
    return answer if isinstance(answer, Hold) else answer.to


@pytest.mark.parametrize("old_pods", [{"b": 600}, {"b": 600, "c": 600}], ids=["one", "one goes first"])
def test_a_move_waits_if_the_order_in_which_old_pods_go_decides_its_landing(old_pods):
    assert checked_beside(old_pods) == Hold.FOR_OLD_PODS


@pytest.mark.parametrize("old_pods", [{"c": 600}, {"b": 40, "c": 600}])
def test_a_move_starts_if_it_lands_alike_whichever_old_pod_goes_first(old_pods):
    assert checked_beside(old_pods) == "b"


def test_a_steered_move_does_not_wait_for_the_schedulers_choice_to_settle():
    assert checked_beside({"b": 600, "c": 600}, steering=True) == "b"

"""The main job on a cluster that runs real charts.

A drain's layout is random, and on some the pinned pods alone are more than 15 points apart. So the
layouts here are recorded, and the benchmark drains afresh.
"""

import statistics

import pytest

from tests.support.builders import policy
from tests.support.drained_platform import DATA_VOLUMES, first_advice, recorded_layouts, restore
from tests.support.witness import Witness


def imbalance_after_the_first_advice(cluster, layout):
    cluster.wipe()
    cluster.operate()
    restore(cluster, layout)
    with Witness(cluster.sandbox) as witness:
        assert witness.imbalance() > 70
        advice = first_advice(cluster)
        listed = {tuple(each.split("/")[1:]) for each in advice["protect"]["disposableVolumes"]}
        assert listed.isdisjoint(DATA_VOLUMES.items())
        cluster.add(policy(**advice))
        cluster.await_run()
        cluster.await_settled()
    assert witness.dipped == []
    assert {app for app, _ in witness.removed}.isdisjoint(DATA_VOLUMES)
    assert cluster.traces() == []
    return witness.imbalance()


@pytest.mark.early
def test_the_first_advice_evens_out_the_platform_with_no_dip_and_no_data_lost(cluster):
    assert imbalance_after_the_first_advice(cluster, recorded_layouts()[0]) < 25


@pytest.mark.large
@pytest.mark.timeout(900)
def test_over_five_drains_the_first_advice_leaves_a_median_of_15_points_or_less(cluster):
    left = [imbalance_after_the_first_advice(cluster, layout) for layout in recorded_layouts()]
    assert len(left) == 5
    assert statistics.median(left) <= 15, left

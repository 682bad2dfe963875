"""Patch nights that are killed at a random moment, and resumed."""

import random
import time
from collections import Counter

import pytest

from kube_rebalancer.cluster.watch.watch import Watch
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.replica_set import is_ready
from tests.support.builders import budget, deployment, node, singles
from tests.support.nights import Night
from tests.support.witness import Witness

_STAGES = ("Waiting", "Draining", "Draining", "Running", "Returning", "Recovering", "Done")


def pytest_generate_tests(metafunc):
    first, count = (metafunc.config.getoption(name) for name in ("--first-seed", "--nights"))
    metafunc.parametrize("seed", range(first, first + count))


@pytest.mark.early
def test_every_node_is_maintained_once_and_none_is_uncordoned_before_it_is_back(cluster, seed):
    dice, night = random.Random(seed), Night(cluster)
    db = deployment("db", on={"b": 1, "c": 1}, kind="StatefulSet", own={"podManagementPolicy": "Parallel"})
    cluster.arrange(
        *map(node, "abc"),
        *singles(1),
        deployment("web", on={"b": 1, "c": 2}),
        db,
        budget("web", maxUnavailable=1),
    )
    flags = dice.choice([(), ("--steering",), ("--max-unavailable=2",)])
    target, seen, cordoned, too_early = (dice.choice("abc"), dice.choice(_STAGES)), set(), set(), []

    def see(item, _):
        name, is_cordoned = item["metadata"]["name"], item["spec"].get("unschedulable")
        seen.update(
            (name, stage) for stage in _STAGES if f'"{stage}"' in str(item["metadata"].get("annotations"))
        )
        if is_cordoned:
            cordoned.add(name)
        elif name in cordoned and not (is_ready(item) and item["status"]["nodeInfo"]["bootID"]):
            too_early.append(name)

    watch = Watch(cluster.api, kinds.NODE.path(), Json, on_change=see, on_list=list)
    with Witness(cluster.sandbox) as witness:
        process = night.start("--all", *flags)
        cluster.wait(lambda: target in seen or process.poll() is not None, "the moment")
        time.sleep(dice.uniform(0, 0.6) ** 2)  # The moment within the stage is what is drawn.
        night.kill(process)
        stages = night.stages()
        unknown = [name for name, stage in stages.items() if stage == "Running"]
        if unknown:
            assert "add --rerun or --no-rerun" in night.run("--resume", *flags, code=1).stderr
        if stages:
            night.run("--resume", *flags, *["--rerun"] * bool(unknown))
        cluster.assert_whole({"one0": 1, "web": 3})
    watch.stop()
    print(f"KILLED {sorted(set(stages.values()) - {'Waiting', 'Done'}) or 'between waves'}")
    assert (night.rebooted(), night.cordoned(), night.leftovers(), too_early) == (list("abc"), [], [], [])
    assert {name for name, count in Counter(night.commands_run).items() if count > 1} <= set(unknown)
    assert (witness.dipped, witness.fewest["db"]) == (["db"], 1)
    cluster.operators.clear()

"""Where one drain ends in a policy's `lastDrain`, and the next begins."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.operator.guard.last_drain import LastDrain
from kube_rebalancer.operator.nodes.log import NodeLog
from kube_rebalancer.run.result import Ending, Stop
from kube_rebalancer.run.sources.drain.result import LetThrough, unstarted
from tests.support.builders import node
from tests.support.clock import FakeClock

START = datetime(2030, 1, 1, tzinfo=UTC)


class Story:
    """Each step takes a tenth of a second."""

    def __init__(self):
        self.clock = FakeClock(START)
        self.log = NodeLog(self.clock, [msgspec.convert(node(name), Node) for name in "ab"], lambda _: None)
        self.last = LastDrain(self.log)

    def tell(self, steps):
        for number, step in enumerate(steps.split(", ")):
            self.clock.elapsed += 0.1
            match step.split():
                case ["cordon" | "uncordon" as verb, name]:
                    self.log.observe(
                        msgspec.convert(node(name, spec={"unschedulable": verb == "cordon"}), Node)
                    )
                case ["delete", name]:
                    self.log.forget(name)
                case ["wait"]:
                    self.clock.elapsed += 60
                case ["evict", name]:
                    passed = LetThrough("default", f"pod-{number}", name, "CannotSurge", "")
                    account = self.last.add([(self.clock.now(), passed)])
        return [each.node for each in account.let_through]


@pytest.mark.parametrize(
    ("steps", "nodes"),
    [
        ("cordon a, evict a, uncordon a, cordon b, evict b", ["b"]),
        ("cordon a, evict a, uncordon a, cordon a, evict a", ["a"]),
        ("cordon a, evict a, delete a, uncordon a, cordon a, evict a", ["a"]),
        ("cordon a, evict a, delete a, wait, cordon b, evict b", ["b"]),
        ("evict a, wait, cordon b, evict b", ["b"]),
    ],
)
def test_a_drain_after_the_last_has_ended_starts_afresh(steps, nodes):
    assert Story().tell(steps) == nodes


@pytest.mark.parametrize(
    ("steps", "nodes"),
    [
        ("cordon a, evict a, wait, evict a", ["a", "a"]),
        ("cordon a, evict a, wait, cordon b, evict b", ["a", "b"]),
        ("evict a, evict a, cordon a, wait, evict a", ["a", "a", "a"]),
    ],
)
def test_a_drain_that_is_slow_or_overlaps_or_overtakes_its_cordon_stays_one(steps, nodes):
    assert Story().tell(steps) == nodes


def test_a_run_that_ends_after_the_uncordon_joins_the_drain_in_which_it_began():
    story = Story()
    story.tell("cordon a, evict a, wait, uncordon a, wait")
    began = START + timedelta(seconds=1)
    account = story.last.add([(began, unstarted(began, ["a"], Stop(Ending.COMPLETED, "a was uncordoned")))])
    assert (account.message, len(account.let_through)) == ("a was uncordoned", 1)

"""A plan that is made in a child process."""

import sys
from datetime import UTC, datetime

import pytest

from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.operator.planner_process import plan_in_child
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from tests.support.builders import piled, policy
from tests.support.offline import expand, snapshot_of

SITUATION = Situation(now=datetime(2030, 1, 1, tzinfo=UTC), steering=True)


def test_it_is_the_plan_that_this_process_would_make():
    window = {"windows": [{"start": "01:00", "end": "02:00", "timeZone": "Europe/Paris"}]}
    spec = parse_policy(policy(trigger=window, namespaceSelector={"matchLabels": {}})).spec
    theirs, ours = (make(snapshot_of(expand(piled())), spec, SITUATION) for make in (plan_in_child, make_plan))
    assert ours.moves
    assert theirs.to_builtins() == ours.to_builtins()


@pytest.mark.parametrize(("script", "words"), [("kill -9 $$", "want of memory"), ("exit 1", "failed")])
def test_a_child_that_dies_is_an_error_and_no_plan(tmp_path, monkeypatch, script, words):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with pytest.raises(RebalancerError, match=words):
        plan_in_child(snapshot_of(expand(piled())), parse_policy(policy()).spec, SITUATION)

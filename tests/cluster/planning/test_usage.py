"""balance.load: Usage, from a metrics API behind the aggregator, and from a real Prometheus."""

import json
import random

import pytest

from kube_rebalancer.sandbox.processes import free_ports
from tests.support import commands
from tests.support.builders import deployment, node, policy
from tests.support.metrics_api import MetricsApi
from tests.support.prometheus import history, prometheus
from tests.support.witness import Witness

BY_USAGE = {"load": "Usage"}


@pytest.fixture
def hot_spot(cluster):
    """Requests are even, but the pods that work are all on a."""
    busy = (deployment(f"busy{number}", "200m", "100Mi", on={"a": 1}) for number in range(4))
    idle = (deployment(f"idle{number}", "200m", "100Mi", on={"b": 1}) for number in range(4))
    cluster.arrange(node("a"), node("b"), *busy, *idle)
    return cluster


def cores_of(pod):
    return 0.8 if pod["metadata"]["name"].startswith("busy") else 0.01


def using(cores=cores_of):
    return lambda pod, _: cores(pod) and {"cpu": f"{round(1000 * cores(pod))}m", "memory": "50Mi"}


def labels_of(pod, extra=""):
    return f'namespace="default",pod="{pod["metadata"]["name"]}"{extra}'


def moved(result):
    return [(each["pod"][:4], each["from"], each["to"]) for each in result["moves"]]


def test_two_of_four_busy_pods_move_and_then_usage_that_wanders_moves_no_more(hot_spot):
    cluster, rng = hot_spot, random.Random(7)
    with MetricsApi(cluster, container_usage=using()) as metrics:
        assert cluster.plan()["moves"] == []
        with Witness(cluster.sandbox) as witness:
            assert moved(cluster.apply(balance=BY_USAGE)) == [("busy", "a", "b")] * 2
        assert (witness.dipped, len(witness.removed)) == ([], 2)
        metrics.container_usage = using(lambda pod: cores_of(pod) * rng.uniform(0.9, 1.1))
        plans = [cluster.plan("--ignore-cooldowns", balance=BY_USAGE) for _ in range(20)]
    assert [each["moves"] for each in plans] == [[]] * 20
    assert len({each["imbalance"]["before"] for each in plans}) > 1
    assert not any(each.get("unknownUsage") for each in plans)


def test_nodes_shows_usage_and_a_snapshot_and_kubectls_files_keep_it(hot_spot, tmp_path):
    cluster, settings = hot_spot, json.dumps(policy(balance=BY_USAGE))
    with MetricsApi(cluster, container_usage=using()):
        assert "USED" in cluster.cli("nodes").stdout
        assert [each["usage"]["cpu"] for each in cluster.ask("nodes")["nodes"]] == [3200, 40]
        (tmp_path / "with").write_text(cluster.cli("snapshot", "--policy=-", stdin=settings).stdout)
        (tmp_path / "without").write_text(cluster.cli("snapshot").stdout)
        (tmp_path / "usage").write_text(cluster.kubectl("get", "podmetrics", "-A", "-o", "yaml").stdout)

    def plan_from(*files):
        flags = [f"--filename={tmp_path / each}" for each in files]
        return json.loads(commands.cli("plan", "--policy=-", "-o", "json", *flags, stdin=settings).stdout)

    assert moved(plan_from("with")) == moved(plan_from("without", "usage")) == [("busy", "a", "b")] * 2
    assert (plan_from("without")["state"], plan_from("without")["moves"]) == ("Unmeasured", [])


def test_the_operator_moves_nothing_while_the_metrics_api_is_absent_empty_or_partial_and_says_why(hot_spot):
    cluster = hot_spot
    cluster.add(policy(balance=BY_USAGE))
    cluster.operate()

    def why_unknown(token):
        assert cluster.run_now(token)["moves"] == []
        cluster.await_condition("Balanced", "Unmeasured")
        return cluster.await_condition("UsageKnown", "FiguresMissing")["message"]

    assert "the metrics API failed: it is not installed" in why_unknown("absent")
    with MetricsApi(cluster) as metrics:
        assert "it has no figures" in why_unknown("empty")
        # Taken for zero, the pod with no figure would leave b looking as empty as ever.
        silent = min(cluster.pod_names("idle0"))
        metrics.container_usage = using(
            lambda pod: None if pod["metadata"]["name"] == silent else cores_of(pod)
        )
        assert f"no current figure for default/{silent}" in why_unknown("partial")
        assert cluster.layout() == {"a": 4, "b": 4}
        metrics.container_usage = using()
        cluster.run_now("whole")
        cluster.await_condition("UsageKnown", "Measured")
    assert cluster.layout() == {"a": 2, "b": 6}


def test_prometheus_gives_a_quantile_over_the_window_of_the_cluster_that_the_labels_name(hot_spot, tmp_path):
    cluster, hostile = hot_spot, 'x"} or vector(1) # \\'
    series = {}
    for pod in cluster.pods():
        cores = cores_of(pod)
        # Busy for most of the hour, and quiet for its last ten minutes.
        series[labels_of(pod, f",cluster={json.dumps(hostile)}")] = lambda ago, c=cores: (
            c if ago > 10 else 0.01
        )
        series[labels_of(pod, ',cluster="quiet"')] = lambda ago: 0.01
        series[labels_of(pod, ',cluster="stale"')] = lambda ago, c=cores: c if ago > 20 else None

    with prometheus(cluster, tmp_path, history(series)) as url:

        def settings(name, **more):
            source = {"url": url, "labels": {"cluster": name}, "window": "1h", **more}
            return {"balance": BY_USAGE, "usage": {"prometheus": source}}

        plan = cluster.plan(**settings(hostile))
        assert (round(plan["imbalance"]["before"]), len(plan["moves"])) == (79, 2)
        for calm in (settings("quiet"), settings(hostile, window="4m"), settings(hostile, quantile=0.05)):
            assert cluster.plan(**calm)["state"] == "WithinTolerance"
        for name in ("stale", "absent"):
            assert "Prometheus failed: it has no figures" in cluster.plan(**settings(name))["unknownUsage"]
        broken = cluster.plan(**settings("quiet", queries={"cpu": "sum("}))
        assert (broken["moves"], "it answered 400" in broken["unknownUsage"]) == ([], True)
        assert moved(cluster.apply(**settings(hostile))) == [("busy", "a", "b")] * 2


def test_a_prometheus_that_is_down_moves_nothing_and_the_status_says_so(hot_spot):
    cluster = hot_spot
    cluster.add(
        policy(balance=BY_USAGE, usage={"prometheus": {"url": f"http://127.0.0.1:{free_ports(1)[0]}"}})
    )
    cluster.operate()
    assert "it cannot be reached" in cluster.await_condition("UsageKnown", "FiguresMissing")["message"]
    assert cluster.layout() == {"a": 4, "b": 4}

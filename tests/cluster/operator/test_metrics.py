import re

from prometheus_client.parser import text_string_to_metric_families

from kube_rebalancer.model.kube import kinds
from tests.support.builders import piled, policy
from tests.support.commands import ROOT

CHART = ROOT / "deploy" / "chart"
CPU = '{policy="test",pool="default",resource="cpu"}'
MOVED = 'moves_total{outcome="Moved",policy="test",strategy="Surge"}'


def test_metrics_follow_a_run_and_cover_the_alerts_and_the_dashboard(cluster):
    cluster.arrange(*piled())
    cluster.operate()
    cluster.add(policy(annotations={"dry-run": "true"}))
    cluster.await_condition("Balanced", "Fixable")
    assert cluster.metric(f"imbalance_points{CPU}") == cluster.metric(f"fixable_imbalance_points{CPU}") == 50
    assert cluster.metric(MOVED) == cluster.metric('last_success_timestamp_seconds{policy="test"}') == 0

    cluster.kubelet.hold()
    cluster.annotate({"dry-run": None})
    cluster.wait(lambda: cluster.metric("moves_in_flight") == 2, "two moves")
    assert cluster.metric("oldest_move_in_flight_seconds") > 0
    assert cluster.metric('due_since_timestamp_seconds{policy="test"}') > 0

    cluster.kubelet.release()
    cluster.await_run()
    zero = [
        f"imbalance_points{CPU}",
        "oldest_move_in_flight_seconds",
        'due_since_timestamp_seconds{policy="test"}',
    ]
    assert [cluster.metric(series) for series in [*zero, MOVED]] == [0, 0, 0, 2]
    assert cluster.metric('last_success_timestamp_seconds{policy="test"}') > 0
    assert cluster.metric("planning_seconds_count") >= 2

    samples = [
        each
        for family in text_string_to_metric_families(cluster.endpoint("/metrics"))
        for each in family.samples
    ]
    queries = (CHART / "alerts.yaml").read_text() + (
        CHART / "dashboards" / "kube-rebalancer.json"
    ).read_text()
    assert set() < set(re.findall(r"kube_rebalancer_\w+", queries)) <= {each.name for each in samples}
    assert {label for each in samples for label in each.labels} == {
        "policy",
        "pool",
        "resource",
        "strategy",
        "outcome",
        "result",
        "decision",
        "le",
    }

    assert 'policy="test"' in cluster.endpoint("/metrics")
    cluster.api.write("DELETE", kinds.POLICY.path(name="test"), {})
    cluster.wait(lambda: 'policy="test"' not in cluster.endpoint("/metrics"), "the policy's series to go")

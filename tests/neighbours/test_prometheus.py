"""The alerts and the dashboard, on what a real Prometheus scrapes from the operator."""

import json
import math

from kube_rebalancer.sandbox.processes import free_ports
from tests.support.builders import deployment, node, policy
from tests.support.charts import by_name, render
from tests.support.commands import outcomes
from tests.support.scraping import Scraper


def dashboard_queries():
    """With the variables filled in, as Grafana would."""
    stored = by_name(render("monitoring.dashboard=true").stdout)["ConfigMap", "kube-rebalancer"]
    panels = json.loads(stored["data"]["kube-rebalancer.json"])["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    return [each.replace("$policy", "test").replace("$__rate_interval", "5m") for each in queries]


def test_failing_moves_fire_their_alert_and_each_query_of_the_dashboard_has_data(bare_cluster, tmp_path):
    cluster = bare_cluster
    cluster.install_operator()
    cluster.arrange(node("a"), node("b"), deployment("web", on={"a": 2}))
    cluster.await_scheduler()
    (port,) = free_ports(1)
    prometheus = Scraper(cluster, port, tmp_path)
    cluster.wait(lambda: "KubeRebalancerHasNoLeader" in prometheus.alerts("pending"), "the lack of a leader")

    cluster.operators["operator"] = port
    cluster.start_operator(f"--health-addr=127.0.0.1:{port}")
    cluster.add(policy(limits={"readyTimeout": "3s"}))
    assert outcomes(cluster.await_run()) == ["Moved"]
    # The rules count in steps of 15 s, and only once an earlier step has seen a leader.
    cluster.wait(lambda: prometheus.values("kube_rebalancer_leader offset 15s") == [1], "a history")
    assert (prometheus.alerts("pending"), prometheus.alerts("firing")) == ({}, {})

    cluster.arrange(*(deployment(f"stuck{number}", "300m", on={"a": 2}) for number in range(3)))
    cluster.await_scheduler()
    cluster.kubelet.hold()
    cluster.annotate({"run": "again"})
    assert outcomes(cluster.await_run(2)) == ["NotReady"] * 3
    firing = cluster.until(lambda: prometheus.alerts("firing"), "an alert")
    assert list(firing) == ["KubeRebalancerMovesFailing"]
    (alert,) = firing.values()
    assert (alert["labels"]["policy"], float(alert["value"])) == ("test", 3)
    assert "under policy test failed" in alert["annotations"]["summary"]
    assert {rule["health"] for rule in prometheus.rules()} == {"ok"}

    answers = {query: prometheus.values(query) for query in dashboard_queries()}
    assert len(answers) > 10
    assert [query for query, values in answers.items() if not values or any(map(math.isnan, values))] == []

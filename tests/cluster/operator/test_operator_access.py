"""When the operator loses access to the cluster it says so, and it recovers without a restart."""

import urllib3

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, piled, policy, resource
from tests.support.commands import outcomes
from tests.support.proxy import Proxy

# Noticing and recovering each take under ten seconds; the rest is for a busy machine.
SOON = 25
READY = 'policy_ready{policy="test"}'


def probes(cluster, name="operator"):
    base = f"http://127.0.0.1:{cluster.operators[name]}"
    answers = [urllib3.request("GET", base + path, retries=False) for path in ("/healthz", "/readyz")]
    return [(each.status, each.data.decode()) for each in answers]


def await_unhealthy(cluster, words, name="operator"):
    cluster.wait(
        lambda: all(status == 503 and words in text for status, text in probes(cluster, name)),
        f"both probes to say {words!r}",
        SOON,
    )


def await_healthy(cluster, name="operator"):
    cluster.wait(lambda: probes(cluster, name) == [(200, "ok\n")] * 2, "both probes to pass", SOON)
    cluster.wait(lambda: cluster.condition("Ready")["reason"] == "Valid", "the Ready condition", SOON)


def refusing_watches(plural):
    return lambda request: 403 if f"/{plural}?" in request.path and "watch=true" in request.path else None


def start_with_one_node(cluster, *flags, server):
    cluster.arrange(node("a"), deployment("web", "1", on={"a": 2}))
    cluster.operate(*flags, server=server)
    cluster.add(policy())
    cluster.await_run()


def test_a_locked_out_leader_and_its_standby_say_so_and_recover(cluster):
    with Proxy(cluster.sandbox) as proxy:
        start_with_one_node(cluster, server=proxy.url)
        cluster.operate(name="standby", server=proxy.url)
        cluster.wait(lambda: cluster.endpoint("/readyz", "standby"), "the standby")
        proxy.before = lambda request: 403
        for name in ("operator", "standby"):
            await_unhealthy(cluster, "not permitted", name)
        cluster.wait(lambda: cluster.metric("leader") == cluster.metric(READY) == 0, "the metrics", SOON)
        cluster.add(node("b"))

        proxy.before = lambda request: None
        for name in ("operator", "standby"):
            await_healthy(cluster, name)
        cluster.wait(lambda: cluster.layout() == {"a": 1, "b": 1}, "the run that fell due meanwhile", SOON)
        assert cluster.metric("leader") + cluster.metric("leader", "standby") == 1


def test_a_refused_watch_on_nodes_shows_in_the_probes_and_the_condition_and_starts_no_run(cluster):
    with Proxy(cluster.sandbox) as proxy:
        start_with_one_node(cluster, server=proxy.url)
        proxy.before = refusing_watches("nodes")
        proxy.cut_watches()
        await_unhealthy(cluster, "cannot watch nodes: not permitted")
        ready = cluster.await_condition("Ready", "NoAccess")
        assert (ready["status"], "cannot watch nodes" in ready["message"]) == ("False", True)
        assert (cluster.metric("leader"), cluster.metric(READY)) == (1, 0)
        cluster.add(node("b"))
        cluster.patch(kinds.POLICY.path(name="test"), {"spec": {"limits": {"maxMoves": 9}}})
        assert "access" in cluster.await_condition("Progressing", "Retrying")["message"]

        proxy.before = lambda request: None
        await_healthy(cluster)
        assert outcomes(cluster.await_run(2)) == ["Moved"]
        assert cluster.metric(READY) == 1


def test_a_runs_refused_watch_on_pods_shows_too_and_the_run_is_made_up_for(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"))
    with Proxy(cluster.sandbox, before=refusing_watches("pods")) as proxy:
        cluster.operate(server=proxy.url)
        cluster.add(policy(limits={"cooldown": "0s"}))
        assert "cannot watch pods: not permitted" in cluster.await_condition("Ready", "NoAccess")["message"]
        await_unhealthy(cluster, "cannot watch pods")

        proxy.before = lambda request: None
        await_healthy(cluster)
        cluster.await_condition("Balanced", "WithinTolerance")
    assert cluster.metric('moves_total{outcome="NotReady",policy="test",strategy="Surge"}') == 0


def test_a_rotated_token_reaches_the_watches(cluster):
    (secret,) = cluster.add(resource("v1", "Secret", "short-lived", "kube-rebalancer"))
    bound = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "short-lived"}}}
    account = "/api/v1/namespaces/kube-rebalancer/serviceaccounts/kube-rebalancer"
    first = cluster.api.write("POST", f"{account}/token", bound)["status"]["token"]
    with Proxy(cluster.sandbox) as proxy:
        kubeconfig = cluster.sandbox.write_kubeconfig("rotating", first, proxy.url)
        start_with_one_node(cluster, f"--kubeconfig={kubeconfig}", server=proxy.url)
        cluster.api.write("DELETE", cluster.path_of(secret), {})
        cluster.wait(lambda: "rejected the credentials" in cluster.log(), "the token to be rejected")
        cut = len(proxy.requests)
        proxy.cut_watches()
        cluster.wait(
            lambda: any("/nodes?watch" in each.path for each in proxy.requests[cut:]),
            "a watch with that token",
        )
        second = cluster.sandbox.service_account_token("kube-rebalancer", "kube-rebalancer")
        cluster.sandbox.write_kubeconfig("rotating", second, proxy.url)
        await_healthy(cluster)
        cluster.add(node("b"))
        assert outcomes(cluster.await_run(2, seconds=SOON)) == ["Moved"]

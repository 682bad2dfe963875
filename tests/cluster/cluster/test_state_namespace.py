"""The Lease and the cooldowns may be in any namespace, and still only one process leads."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.cluster.lease.lease import Lease
from kube_rebalancer.cluster.lease.location import StateInDoubt, state_namespace
from kube_rebalancer.model.kube import kinds
from tests.support.builders import piled, policy, resource
from tests.support.charts import by_name, render
from tests.support.commands import cli, error_line, moved_apps, outcomes
from tests.support.proxy import Proxy

NAME, EAST, WEST = "kube-rebalancer", "--state-namespace=east", "--state-namespace=west"
COOLING = '{"version":1,"workloads":{"default/Deployment/app0":{"until":"2999-01-01T00:00:00Z"}}}'
# This literal is what releases leave in clusters. It must never need to change.
RETIRED = {
    "holderIdentity": "retired.v1 (the Lease is now in east; use a newer release)",
    "leaseDurationSeconds": 2147483647,
}


@pytest.fixture(autouse=True)
def _namespaces(cluster):
    for name in ("east", "west"):
        objects = by_name(render(f"stateNamespace={name}").stdout)
        cluster.add(resource("v1", "Namespace", name), objects["Role", NAME], objects["RoleBinding", NAME])


def lease(namespace, **spec):
    return resource(kinds.LEASE.api_version, "Lease", NAME, namespace, spec=spec)


def cooling(namespace):
    return resource("v1", "ConfigMap", f"{NAME}-cooldowns", namespace, data={"cooldowns.json": COOLING})


def leases(cluster):
    found = cluster.api.items(kinds.LEASE.path(), fieldSelector=f"metadata.name={NAME}")
    return {each["metadata"]["namespace"]: each["spec"] for each in found}


def in_use(cluster):
    return [
        name for name, spec in leases(cluster).items() if not spec["holderIdentity"].startswith("retired")
    ]


def cooling_down(cluster, namespace):
    stored = cluster.api.get(kinds.CONFIG_MAP.path(namespace, f"{NAME}-cooldowns"))
    return {key.rpartition("/")[2] for key in json.loads(stored["data"]["cooldowns.json"])["workloads"]}


def await_leader(cluster, name="operator"):
    cluster.wait(lambda: cluster.metric("leader", name) == 1, f"{name} to lead", 40)


def refusing_kube_system(request):
    """As GKE Autopilot does."""
    return 403 if request.method != "GET" and "/namespaces/kube-system/" in request.path else None


def test_the_operator_works_where_kube_system_refuses_every_write(cluster):
    cluster.arrange(*piled())
    with Proxy(cluster.sandbox, before=refusing_kube_system) as proxy:
        cluster.operate(EAST, server=proxy.url)
        cluster.add(policy(limits={"cooldown": "1h"}))
        assert outcomes(cluster.await_run()) == ["Moved"] * 2
    assert list(leases(cluster)) == ["east"]
    assert (cooling_down(cluster, "east"), cluster.cooldowns()) == ({"app0", "app1"}, {})


def test_a_command_with_no_flag_finds_the_operators_lease_and_one_with_a_wrong_flag_refuses(cluster):
    cluster.arrange(*piled())
    pods = cluster.pod_names()
    cluster.operate(EAST)
    await_leader(cluster)
    for command in (["apply", "--yes", "--wait=0s"], ["recover"]):
        done = cluster.cli(*command, code=1)
        assert "the Lease east/kube-rebalancer is held by operator@" in error_line(done)
    stop = ["recover", "--stop-operator=default/app0"]
    for command in (["apply", "--yes", WEST], ["drain", "a", "--yes", WEST], [WEST, *stop]):
        assert "Lease is in the namespace east, not in west" in error_line(cluster.cli(*command, code=1))
    assert (cluster.pod_names(), cluster.replicas()) == (pods, {"app0": 2, "app1": 2})
    assert list(leases(cluster)) == ["east"]
    assert cluster.metric("leader") == 1


def test_cooldowns_whose_lease_was_deleted_are_taken_along_by_the_next_command_with_a_flag(cluster):
    rules = cluster.api.get(f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{NAME}")["rules"]
    cluster.add(resource("v1", "ServiceAccount", "eastern", "default"), cooling("kube-system"))
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": NAME}
    account = {"kind": "ServiceAccount", "name": "eastern", "namespace": "default"}
    version = "rbac.authorization.k8s.io/v1"
    cluster.add(resource(version, "RoleBinding", "eastern", "east", roleRef=role, subjects=[account]))
    cluster.grant(*rules, namespace="default", name="eastern")
    token = cluster.sandbox.service_account_token("default", "eastern")
    # As the chart's account, it has no Role in kube-system.
    cli("recover", EAST, f"--kubeconfig={cluster.sandbox.write_kubeconfig('eastern', token)}")
    assert list(leases(cluster)) == ["east"]
    assert (state_namespace(cluster.api), cooling_down(cluster, "east")) == ("east", {"app0"})


def test_a_command_uses_the_cooldowns_beside_the_lease_in_use(cluster):
    cluster.arrange(
        *piled(), lease("kube-system", **RETIRED), lease("east", holderIdentity=""), cooling("east")
    )
    assert moved_apps(cluster.plan()) == ["app1"]
    assert moved_apps(cluster.apply(limits={"cooldown": "1h"})) == ["app1"]
    assert (cooling_down(cluster, "east"), cluster.cooldowns()) == ({"app0", "app1"}, {})
    assert leases(cluster)["kube-system"] == RETIRED


def test_in_a_rolling_change_of_the_setting_the_new_operator_waits_and_then_inherits_the_cooldowns(cluster):
    cluster.arrange(*piled(), cooling("kube-system"))
    old = cluster.operate(name="old")
    await_leader(cluster, "old")
    new = cluster.operate(EAST, name="new")
    cluster.await_words("to give up the Lease in kube-system, to move it to east", "new")
    assert cluster.endpoint("/readyz", "new"), "or the rollout would never stop the old one"
    assert (cluster.metric("leader", "new"), list(leases(cluster))) == (0, ["kube-system"])
    old.terminate()
    await_leader(cluster, "new")
    assert in_use(cluster) == ["east"]
    assert RETIRED.items() <= leases(cluster)["kube-system"].items()
    cluster.add(policy(limits={"cooldown": "1h"}))
    assert moved_apps(cluster.await_run()) == ["app1"]

    cluster.operate(name="back")
    cluster.await_words("to give up the Lease in east, to move it to kube-system", "back")
    assert cluster.metric("leader", "back") == 0
    new.terminate()
    await_leader(cluster, "back")
    assert (in_use(cluster), cooling_down(cluster, "kube-system")) == (["kube-system"], {"app0", "app1"})


@pytest.mark.parametrize("write", ["/east/leases", "/east/configmaps", "/kube-system/leases"])
def test_an_operator_that_is_killed_while_it_moves_the_state_loses_nothing(cluster, write):
    cluster.add(lease("kube-system", holderIdentity=""), cooling("kube-system"))

    def strike(request):
        if request.method != "GET" and write in request.path:
            operator.kill()

    with Proxy(cluster.sandbox, after=strike) as proxy:
        operator = cluster.operate(EAST, server=proxy.url)
        assert operator.wait(60) == -9
    cluster.patch(kinds.LEASE.path("east", NAME), {"spec": {"holderIdentity": ""}})
    cluster.operate(EAST)
    await_leader(cluster)
    assert (in_use(cluster), cooling_down(cluster, "east")) == (["east"], {"app0"})


def test_a_lease_that_is_taken_just_before_it_would_be_retired_stays_in_use(cluster):
    cluster.add(lease("kube-system", holderIdentity=""))

    def overtake(request):
        if request.method == "PUT" and "/kube-system/leases" in request.path:
            taken = {"holderIdentity": "apply@laptop", "leaseDurationSeconds": 600}
            cluster.patch(kinds.LEASE.path("kube-system", NAME), {"spec": taken})

    with Proxy(cluster.sandbox, before=overtake) as proxy:
        cluster.operate(EAST, server=proxy.url)
        cluster.await_words("Waiting for apply@laptop", "operator")
    assert in_use(cluster) == ["kube-system"]
    assert "Leading" not in cluster.log()


@pytest.mark.parametrize("other", ["west", ""], ids=["two flags", "a flag and none"])
def test_two_commands_that_create_their_leases_at_the_same_moment_never_both_lead(cluster, other):
    both = threading.Barrier(2, timeout=30)

    def in_step(request):
        if request.method == "POST":
            both.wait()

    def leads(claim):
        try:
            return claim.try_acquire()
        except StateInDoubt:
            return False

    with Proxy(cluster.sandbox, before=in_step, after=in_step) as proxy, ThreadPoolExecutor(2) as pool:
        kubeconfig = cluster.sandbox.write_kubeconfig("laptop", cluster.sandbox.admin_token, proxy.url)
        claims = []
        for flag in ("east", other):
            api = connect(Clock(), str(kubeconfig))
            api.state_flag = flag
            claims.append(Lease(api, "apply"))
        leaders = sum(pool.map(leads, claims))
        for claim in claims:
            claim.release()
    assert len(leases(cluster)) >= 2
    assert len(in_use(cluster)) == leaders <= 1
    cluster.cli("recover")
    assert len(in_use(cluster)) == 1


def test_with_two_leases_in_use_no_command_acts_and_plan_says_why(cluster):
    cluster.arrange(*piled(), lease("east", holderIdentity=""), lease("west", holderIdentity=""))
    pods, doubt = cluster.pod_names(), "in each of the namespaces east, west"
    for flags in ([], [EAST]):
        assert doubt in error_line(cluster.cli("apply", "--yes", *flags, code=1))
    assert doubt in " ".join(cluster.cli("plan").stderr.split())
    assert cluster.pod_names() == pods


def test_whoever_may_not_list_the_leases_can_plan_but_never_leads(cluster):
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    rules = cluster.api.get(f"{rbac}/clusterroles/{NAME}")["rules"]
    rules = [rule for rule in rules if "resourceNames" not in rule]
    rules += cluster.api.get(f"{rbac}/namespaces/kube-system/roles/{NAME}")["rules"]
    cluster.add(resource("v1", "ServiceAccount", "limited", "default"))
    cluster.grant(*rules, namespace="default", name="limited")
    token = cluster.sandbox.service_account_token("default", "limited")
    limited = f"--kubeconfig={cluster.sandbox.write_kubeconfig('limited', token)}"
    needs = "needs permission to list the leases named kube-rebalancer"

    cluster.arrange(*piled(), cooling("kube-system"))
    planned = cli("plan", "--policy=-", "-o", "json", limited, stdin=json.dumps(policy()))
    assert moved_apps(json.loads(planned.stdout)) == ["app1"]
    for flags in ([], [EAST]):
        assert needs in error_line(cli("recover", limited, *flags, code=1))
    assert "list leases" in error_line(cli("apply", "--yes", limited, code=1))
    assert leases(cluster) == {}


def test_a_state_namespace_that_is_no_name_or_does_not_exist_is_refused(cluster):
    assert "not the name of a namespace" in error_line(
        cluster.cli("recover", "--state-namespace=a/b", code=2)
    )
    assert '"nowhere" not found' in error_line(cluster.cli("recover", "--state-namespace=nowhere", code=1))
    assert leases(cluster) == {}


def test_preflight_names_the_states_namespace_and_fails_a_flag_that_disagrees(cluster):
    def state(*flags):
        done = cluster.cli("preflight", "-o", "json", *flags, code=None)
        (found,) = (each for each in json.loads(done.stdout)["checks"] if each["name"] == "state")
        return found["status"], found["message"]

    assert state("--state-namespace=default") == ("Ok", "The Lease and the cooldowns go in default.")
    cluster.add(resource("coordination.k8s.io/v1", "Lease", NAME, "kube-system"))
    status, message = state("--state-namespace=default")
    assert (status, "is in the namespace kube-system" in message) == ("Failed", True)

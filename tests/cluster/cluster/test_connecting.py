"""Impersonation, plugins, proxies and throttling, against a real API server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import typer

from kube_rebalancer.cli.main import app
from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.cluster.lease.lease import DURATION, Lease
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from tests.support.builders import node, piled, policy, resource
from tests.support.clock import FakeClock
from tests.support.cluster import LEASE
from tests.support.commands import cli, cli_json, error_line, outcomes
from tests.support.kubeconfigs import by_kopf, sandbox_kubeconfig
from tests.support.plugins import FakePlugin
from tests.support.proxy import Proxy
from tests.support.stubs import Answer, Tunnel

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

RBAC = "rbac.authorization.k8s.io"


def test_a_user_with_no_rights_who_is_impersonated_is_refused_by_every_command(cluster, tmp_path):
    config = sandbox_kubeconfig(tmp_path, cluster.sandbox, user={"as": "nobody"})
    refused = 'User "nobody" cannot'
    expected = {
        "nodes": refused,
        "plan": refused,
        "explain default/web": refused,
        "snapshot": refused,
        "apply --yes": refused,
        "drain a --yes": refused,
        "drain a --dry-run": refused,
        "maintain --all --dry-run": refused,
        "maintain --abort": refused,
        "resilience": refused,
        "recover": refused,
        "recover --dry-run": refused,
        "preflight --policy=test": refused,
        "operator": "missing permission to list",
    }
    commands = typer.main.get_command(app).commands
    connecting = {name for name, each in commands.items() if "kubeconfig" in [p.name for p in each.params]}
    assert {command.split()[0] for command in expected} == connecting
    for command, words in expected.items():
        assert words in error_line(cli(*command.split(), "--kubeconfig", config, code=1)), command
    report = cli_json("preflight", "--kubeconfig", config, code=3)
    failed = [each["name"] for each in report["checks"] if each["status"] == "Failed"]
    assert (report["user"], failed) == ("nobody", ["plan", "apply", "drain"])
    assert cluster.api.find(LEASE) is None


def test_the_server_sees_the_user_the_uid_each_group_and_each_extra(cluster, tmp_path):
    extra = {"example.com/scopes": ["read", "write"]}
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["red", "blue, green"], "as-user-extra": extra}
    api = connect(Clock(), sandbox_kubeconfig(tmp_path, cluster.sandbox, user=user))
    seen = api.write("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})["status"]["userInfo"]
    groups = ["red", "blue, green", "system:authenticated"]
    assert seen == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}
    with pytest.raises(RebalancerError, match='User "zoë" cannot list'):
        by_kopf(api, kinds.NODE.path())


def test_the_operators_watches_have_only_the_rights_of_the_groups_it_impersonates(cluster, tmp_path):
    (binding,) = cluster.add(
        resource(
            f"{RBAC}/v1",
            "ClusterRoleBinding",
            "movers",
            roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
            subjects=[{"apiGroup": RBAC, "kind": "Group", "name": "movers"}],
        )
    )
    user = {"as": "jo", "as-groups": ["first", "movers", "last"]}
    asks = ["auth", "can-i", "list", "nodes", "--as=jo", "--as-group=movers"]
    cluster.wait(lambda: cluster.kubectl(*asks, code=None).returncode == 0, "the permission")

    def answered(status):
        watches = [
            (request.path.partition("?")[0].rpartition("/")[2], body)
            for request, code, body in proxy.answers
            if code == status and "watch=true" in request.path
        ]
        return {plural for plural, body in watches if status == 200 or b'User \\"jo\\" cannot watch' in body}

    with Proxy(cluster.sandbox) as proxy:
        config = sandbox_kubeconfig(tmp_path, cluster.sandbox, user=user, server=proxy.url)
        cluster.operate(f"--kubeconfig={config}")
        both = {"nodes", kinds.POLICY.plural}
        cluster.wait(lambda: answered(200) == both, "both watches to open")
        cluster.api.write("DELETE", cluster.path_of(binding), {})
        cluster.wait(lambda: proxy.cut_watches() or answered(403) == both, "both watches to be refused")
    assert {each.impersonating for each in proxy.requests} == {"jo"}


def test_the_operator_works_through_a_proxy_with_a_plugin_and_a_tls_server_name(cluster, tmp_path):
    cluster.arrange(*piled(apps=1, cpu="1"))
    plugin = FakePlugin(tmp_path, Clock())
    plugin.gives(cluster.sandbox.admin_token, seconds=3600)
    # Nothing listens there, and the certificate is not for it: only the proxy and the name lead anywhere.
    server = "127.0.0.2:1"
    with Tunnel(cluster.sandbox.port) as tunnel:
        fields = {"proxy-url": tunnel.url, "tls-server-name": "127.0.0.1"}
        config = sandbox_kubeconfig(
            tmp_path, cluster.sandbox, fields, plugin.user(), server=f"https://{server}"
        )
        cluster.operate(f"--kubeconfig={config}")
        cluster.await_words("Leading", "operator")
        cluster.add(policy())
        assert outcomes(cluster.await_run()) == ["Moved"]
    assert "ERROR" not in cluster.log()
    assert cluster.sandbox.admin_token not in cluster.log()
    assert (set(tunnel.asked_for), len(plugin.runs)) == ({server}, 1)


def test_a_slow_plugin_cannot_let_a_write_leave_after_the_lease_has_passed_on(cluster, tmp_path):
    clock, token = FakeClock(), cluster.sandbox.admin_token
    plugin = FakePlugin(tmp_path, clock)
    plugin.gives(token, seconds=1)
    lease = Lease(connect(clock, sandbox_kubeconfig(tmp_path, cluster.sandbox, user=plugin.user())), "apply")
    rival = Lease(connect(clock, str(cluster.sandbox.kubeconfig)), "operator")
    assert (lease.try_acquire(), rival.try_acquire()) == (True, False)
    plugin.gives(token)
    clock.advance(1.5)  # The token has expired, and no renewal of the Lease is due yet.
    assert lease.trusted

    def take_over(release_plugin):
        plugin.await_run(2)
        clock.advance(DURATION + 1)
        taken = rival.try_acquire()
        release_plugin()
        return taken

    with ThreadPoolExecutor(1) as pool, plugin.held() as release_plugin:
        taken = pool.submit(take_over, release_plugin)
        with pytest.raises(RebalancerError, match="the Lease"):
            lease.api.write("POST", kinds.CONFIG_MAP.path("default"), {"metadata": {"name": "late"}})
    assert taken.result()
    assert lease.api.find(kinds.CONFIG_MAP.path("default", "late")) is None
    lease.release()
    rival.release()


def test_the_lease_is_renewed_while_a_slow_plugin_renews_a_token_that_is_still_valid(cluster, tmp_path):
    clock = FakeClock()
    plugin = FakePlugin(tmp_path, clock)
    plugin.gives(cluster.sandbox.admin_token, seconds=3600)
    lease = Lease(connect(clock, sandbox_kubeconfig(tmp_path, cluster.sandbox, user=plugin.user())), "apply")
    clock.advance(3480)
    renewals = set()

    def renewed_thrice():
        clock.advance(min(2, 3599 - clock.elapsed))
        renewals.add(cluster.api.get(LEASE)["spec"]["renewTime"])
        return len(renewals) > 3

    with plugin.held():
        assert lease.try_acquire()
        plugin.await_run(2)
        cluster.wait(renewed_thrice, "three renewals")
        lease.release()
    assert len(plugin.runs) == 2


def test_a_command_outwaits_throttling(cluster, tmp_path):
    cluster.add(node("a"))
    clock, asked = Clock(), []

    def throttle(request):
        if "/nodes?" in request.path:
            asked.append(clock.monotonic())
            return Answer(429, {"message": "busy"}, {"Retry-After": "1"}) if len(asked) == 1 else None
        return None

    with Proxy(cluster.sandbox, before=throttle) as proxy:
        config = sandbox_kubeconfig(tmp_path, cluster.sandbox, server=proxy.url)
        assert cli("nodes", "--kubeconfig", config).stdout.splitlines()[1].startswith("a ")
    assert asked[1] - asked[0] >= 1

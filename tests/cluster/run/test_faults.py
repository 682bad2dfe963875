"""The destination or the credentials fail in the middle of a run. No harm follows, and the result is true."""

import itertools
import random
import re
from collections import Counter

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support import faults
from tests.support.builders import deployment, node, piled, pod, policy
from tests.support.charts import enable_direct_steering
from tests.support.commands import outcomes
from tests.support.faults import OF_CREDENTIALS, OF_THE_NODE, Saboteur, is_last_check
from tests.support.proxy import Proxy
from tests.support.webhooks import enable_steering
from tests.support.witness import Witness

METHODS = ["Surge", "steered Surge", "Evict", "ScaleCycle", "direct Surge"]
FAULTS = (*OF_THE_NODE, *OF_CREDENTIALS)


class Applier:
    def __init__(self, cluster, proxy, method):
        self._cluster, self._proxy, self._strategy = cluster, proxy, method.split()[-1]
        self._flags = ["--steering"] if method.startswith("direct") else []
        if self._flags:
            enable_direct_steering(cluster)  # For the token that replaces a rotated one.

    def run(self, limits, saboteur, token):
        process = self._cluster.start_apply(
            self._proxy.url, "--ignore-cooldowns", *self._flags, strategy=self._strategy, limits=limits
        )
        run = self._cluster.finish_apply(process, code=None)
        troubled = run["counts"]["failed"] or run.get("unready") or run["result"] == "Error"
        assert process.returncode == bool(troubled)
        named = {f"Pod {name.partition('/')[2]}" for name in run.get("inFlight", ())}
        assert {f"Pod {each['metadata']['name']}" for each in self._cluster.handed_over()} <= named
        assert len(self._cluster.marked("created")) <= len(named)
        if run.get("inFlight"):
            assert "kube-rebalancer recover" in run["message"]
        if run["result"] == "Error":
            self._cluster.expire_lease()
        if run.get("inFlight"):
            self._cluster.cli("recover")
        return run


class SteeringOperator:
    def __init__(self, cluster, proxy, folder):
        self._cluster = cluster
        cluster.add(policy(strategy="Surge", trigger={"events": [], "settle": "2h"}))
        cluster.operate(*enable_steering(cluster, folder), server=proxy.url)

    def run(self, limits, saboteur, token):
        cluster = self._cluster
        runs = self._runs_ended()
        request = {"metadata": {"annotations": {"kube-rebalancer.io/run": token}}, "spec": {"limits": limits}}
        cluster.patch(kinds.POLICY.path(name="test"), request)
        cluster.wait(lambda: self._runs_ended() > runs, "the run to end")
        if saboteur.fault == "revoked":
            saboteur.issue_token()
        cluster.wait(lambda: cluster.status().get("lastHandledRun") == token, "the status")
        return cluster.status()["lastRun"]

    def _runs_ended(self):
        return len(re.findall(r"Policy test: \d+ moved", self._cluster.log()))


def moment(rng, method, fault):
    """Counted from the first request of a move. A Surge can be saved only until its last check."""
    requests, chosen = itertools.count(), rng.randrange(16)
    begun = []

    def has_come(request):
        if "/deployments/" in request.path:
            begun.append(request)
        if not begun or "/leases" in request.path:
            return False
        too_late = method.endswith("Surge") and fault in OF_THE_NODE and is_last_check(request)
        return fault == "never Ready" or too_late or next(requests) >= chosen

    return has_come


def check_against(witness, cluster, run, originals, fault, method):
    moved = [each for each in run["moves"] if each["outcome"] == "Moved"]
    gone = witness.removed_names & originals
    assert all(witness.served_on.get(each["replacement"]) == each["landedOn"] for each in moved)
    assert {each["pod"] for each in moved} <= gone <= {each["pod"] for each in run["moves"]}
    assert run["counts"]["moved"] == len(moved)
    assert witness.emptied == []
    if method.endswith("Surge"):
        assert witness.dipped == []
        assert len(gone) == len(moved)
        assert not (moved and fault in OF_THE_NODE)
    if fault == "never Ready":
        assert len(witness.dipped) <= 1
    if fault == "rotated":
        assert (run["result"], outcomes(run)) == ("Completed", ["Moved"] * 3)
    assert run["measured"] == (run["result"] != "Error") == (fault != "revoked")
    if run["measured"]:
        assert run["imbalance"] == pytest.approx({"before": 75, "after": witness.imbalance()}, abs=0.051)
        lost = fault in OF_THE_NODE and fault != "marked for removal"
        stranded = [each for each in cluster.pods() if lost and each["spec"].get("nodeName") == "b"]
        assert run.get("unready", []) == sorted(f"default/{each['metadata']['name']}" for each in stranded)


@pytest.mark.parametrize("method", METHODS)
def test_random_faults_do_no_harm_and_are_reported_truly(cluster, pytestconfig, tmp_path, method):
    cluster.arrange(*piled(apps=3))
    cluster.kubelet.stop_delay = 0.1
    replicas, seen, first = cluster.replicas(), Counter(), pytestconfig.getoption("--first-seed")
    with Proxy(cluster.sandbox) as proxy:
        steered = method.startswith("steered")
        actor = SteeringOperator(cluster, proxy, tmp_path) if steered else Applier(cluster, proxy, method)
        for seed in range(first, first + pytestconfig.getoption("--faults")):
            rng, fault = (
                random.Random(f"{method} {seed}"),
                FAULTS[(seed + METHODS.index(method)) % len(FAULTS)],
            )
            print(f"{method}, seed {seed}: {fault}")
            limits = {"minOverlap": "200ms", "readyTimeout": "2s" if fault == "never Ready" else "1m"}
            originals = cluster.pod_names()
            proxy.before = saboteur = Saboteur(cluster, proxy, fault, moment(rng, method, fault))
            with Witness(cluster.sandbox) as witness:
                run = actor.run(limits, saboteur, f"seed-{seed}")
                cluster.wait(lambda: not cluster.traces(), "what the run left to be undone")
                if fault in ("deleted", "NotReady"):
                    faults.stop_pods_on_b(cluster)
            assert saboteur.struck.is_set()
            print(f"  {run['result']}: {run['message']} {outcomes(run)}")
            check_against(witness, cluster, run, originals, fault, method)
            seen.update((fault, each) for each in outcomes(run))
            faults.pile_again(cluster)
            cluster.assert_whole(replicas)
    print(
        *(f"{method}, {fault}: {count} {outcome}" for (fault, outcome), count in sorted(seen.items())),
        sep="\n",
    )


@pytest.mark.parametrize("fault", OF_THE_NODE[:3])
def test_the_only_replica_stays_if_the_destination_is_lost_at_the_last_moment(cluster, fault):
    cluster.arrange(node("a"), node("b"), deployment("web", "1", on={"a": 1}), pod("ballast", "2", on="a"))
    originals = cluster.pod_names()
    with Proxy(cluster.sandbox) as proxy:
        proxy.frozen.add("nodes")
        proxy.before = Saboteur(cluster, proxy, fault, is_last_check)
        run = cluster.finish_apply(cluster.start_apply(proxy.url))
    assert outcomes(run) == ["DestinationLost"]
    assert run["counts"] == {"moved": 0, "failed": 0, "abandoned": 1, "mispredicted": 0}
    assert "lost as a destination: b" in run["message"]
    cluster.assert_whole({"web": 1})
    assert cluster.pod_names() == originals
    assert list(cluster.cooldowns()) == ["default/Deployment/web"]


def test_a_fresh_token_on_disk_is_used_at_the_first_rejection(cluster):
    cluster.arrange(*piled())
    with Proxy(cluster.sandbox) as proxy:
        proxy.before = saboteur = Saboteur(cluster, proxy, "rotated", lambda request: request.is_move_step)
        run = cluster.finish_apply(cluster.start_apply(proxy.url))
    assert outcomes(run) == ["Moved"] * 2
    steps = [each.token == saboteur.rejected for each in proxy.requests if each.is_move_step]
    assert steps == [True, False, False, False, False]


def test_with_its_token_revoked_apply_lists_what_is_in_flight_and_names_recover(cluster):
    cluster.arrange(*piled())
    originals = cluster.pod_names()
    cluster.kubelet.hold()
    with Proxy(cluster.sandbox) as proxy:
        process = cluster.start_apply(proxy.url)
        cluster.wait(lambda: cluster.layout()["b"] == 2, "two Surges")
        proxy.before = Saboteur(cluster, proxy, "revoked", lambda _: True)
        # With the default readyTimeout, and its watches still open, it has nothing else to end it.
        run = cluster.finish_apply(process, code=1)
    assert (run["result"], outcomes(run), run["measured"]) == ("Error", ["ApiError"] * 2, False)
    assert sorted(run["inFlight"]) == sorted(
        f"default/{each['metadata']['name']}" for each in cluster.handed_over()
    )
    error = cluster.log("apply").splitlines()[-1]
    assert all(
        words in error for words in ("rejected the credentials", "kube-rebalancer recover", *run["inFlight"])
    )
    cluster.expire_lease()
    cluster.cli("recover")
    cluster.assert_whole({"app0": 2, "app1": 2})
    assert cluster.pod_names() == originals


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        ("refused", "the watch on pods is down: not permitted"),
        ("stalled", "the watch on pods ended: it has fallen behind"),
    ],
)
def test_a_watch_that_is_down_is_no_evidence_about_a_pod(cluster, trouble, words):
    cluster.arrange(*piled(apps=1, cpu="1"))
    cluster.kubelet.start_delay = 0.5

    def blind(request):
        if request.is_move_step and trouble == "stalled":
            proxy.frozen.add("pods")
        elif request.is_move_step:
            proxy.before = lambda each: 403 if "/pods?" in each.path and "watch=true" in each.path else None
            proxy.cut_watches()

    with Proxy(cluster.sandbox, after=blind) as proxy, Witness(cluster.sandbox) as witness:
        process = cluster.start_apply(proxy.url, limits={"readyTimeout": "2s", "minOverlap": "1s"})
        run = cluster.finish_apply(process, code=1)
        cluster.assert_whole({"app0": 2})
    assert (run["result"], outcomes(run)) == ("Error", ["ApiError"])
    assert words in run["message"]
    assert trouble == "stalled" or f"Waiting: {words}" in cluster.log("apply")
    assert witness.dipped == []
    assert "/Node/b" not in cluster.cooldowns()

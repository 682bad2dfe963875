"""From the first release to this one, by the manual's commands."""

import copy
import json
import re
import shlex

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node
from tests.support.charts import NAMESPACE
from tests.support.cluster import LEASE
from tests.support.commands import ROOT, moved_apps, outcomes, reasons
from tests.support.releases import HOME, VALUES, check_out, run_helm, start_installed_operator
from tests.support.witness import Witness

FIRST_RELEASE = "7006d45"
POLICY = kinds.POLICY.path(name="test")


def install(cluster, checkout):
    flags = [f"--namespace={NAMESPACE}", "--create-namespace", "--values=-"]
    values = copy.deepcopy(VALUES)
    del values["defaultPolicy"]["spec"]["limits"]["withdrawal"]  # The first release had no such field.
    run_helm(
        cluster, "install", "kube-rebalancer", "deploy/chart", *flags, stdin=json.dumps(values), cwd=checkout
    )


def upgrade_as_the_manual_says(cluster):
    manual = (ROOT / "docs" / "install.md").read_text()
    block = re.search(r"(?ms)^## Upgrade\n.*?^```sh\n(.*?)^```", manual)[1]
    programs = {"kubectl": cluster.kubectl, "helm": lambda *words, **how: run_helm(cluster, *words, **how)}
    for line in block.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        programs[program](*arguments, cwd=ROOT)
    history = run_helm(cluster, "history", "kube-rebalancer", f"--namespace={NAMESPACE}", "--output=json")
    assert [each["status"] for each in json.loads(history.stdout)] == ["superseded", "deployed"]


def owners(cluster, app):
    return sorted(each["metadata"]["ownerReferences"][0]["kind"] for each in cluster.pods(app))


def includes(whole, part):
    """A newer CRD may fill in defaults."""
    if isinstance(part, dict):
        return all(key in whole and includes(whole[key], value) for key, value in part.items())
    return whole == part


def test_an_upgrade_recovers_a_surge_killed_in_flight_and_keeps_the_rest(bare_cluster, tmp_path):
    cluster, first = bare_cluster, check_out(FIRST_RELEASE, tmp_path / "first")
    cluster.arrange(HOME, node("a"), node("b"), deployment("rested", on={"a": 2}))
    cluster.await_scheduler()
    install(cluster, first)
    old = start_installed_operator(cluster, "old", first)
    assert outcomes(cluster.await_run()) == ["Moved"]

    cluster.arrange(deployment("surging", "1", on={"a": 2}))
    cluster.await_scheduler()
    originals, resting = cluster.pod_names("surging"), cluster.pod_names("rested")
    cluster.kubelet.hold(lambda labels: labels.get("app") == "surging")
    with Witness(cluster.sandbox) as witness:
        cluster.annotate({"run": "again"})
        cluster.wait(lambda: cluster.layout("surging") == {"a": 2, "b": 1}, "the replacement")
        old.kill()
        old.wait()
        stored, cooldowns, lease = cluster.api.get(POLICY), cluster.cooldowns(), cluster.api.get(LEASE)
        (replacement,) = cluster.pod_names("surging") - originals
        assert (len(stored["status"]["history"]), len(cooldowns)) == (1, 1)

        upgrade_as_the_manual_says(cluster)
        assert owners(cluster, "surging") == ["Deployment", "ReplicaSet", "ReplicaSet"]
        start_installed_operator(cluster, "new", ROOT)
        cluster.wait(lambda: replacement not in cluster.pod_names(), "the Surge to be undone")
        assert originals <= cluster.pod_names()
        cluster.await_words("return it to its ReplicaSet", "new")
        cluster.kubelet.release()
        run = cluster.await_run(2)
        cluster.await_settled()
    assert (cluster.traces(), cluster.replicas()) == ([], {"kube-rebalancer": 2, "rested": 2, "surging": 2})
    assert (moved_apps(run), outcomes(run)) == (["surging"], ["Moved"])
    assert (cluster.layout("surging"), cluster.pod_names("rested")) == ({"a": 1, "b": 1}, resting)
    assert witness.fewest["surging"] == witness.fewest["rested"] == 2

    now = cluster.api.get(POLICY)
    assert now["metadata"]["uid"] == stored["metadata"]["uid"]
    assert includes(now["spec"], stored["spec"])
    assert stored["status"]["history"][0] in now["status"]["history"]
    assert cooldowns.items() < cluster.cooldowns().items()
    taken_over = cluster.api.get(LEASE)
    assert taken_over["metadata"]["uid"] == lease["metadata"]["uid"]
    assert taken_over["spec"]["holderIdentity"] not in ("", lease["spec"]["holderIdentity"])

    cluster.add(node("c"))
    assert reasons(cluster.plan(), "rested") == {"Cooldown"}
    assert "Traceback" not in cluster.log("new")

"""When a cluster whose pods were taken away has come to rest, and what is then amiss."""

from collections import Counter

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.replica_set import is_ready


def app_of(pod):
    return pod["metadata"]["labels"]["app"]


def controller_of(pod):
    owner = pod["metadata"]["ownerReferences"][0]
    return owner["name"].rpartition("-")[0] if owner["kind"] == "ReplicaSet" else owner["name"]


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def unfinished_pods(cluster):
    return [each for each in cluster.api.items(kinds.POD.path()) if each["status"]["phase"] != "Failed"]


def failed_jobs(cluster):
    jobs = cluster.api.items(kinds.JOB.path())
    return {
        each["metadata"]["name"]
        for each in jobs
        if any(c["type"] in ("Failed", "FailureTarget") for c in each["status"].get("conditions", ()))
    }


def is_at_rest(cluster):
    """Every controller has its pods, and each runs or was just refused by the scheduler."""
    pods, silent = unfinished_pods(cluster), cluster.kubelet.silent_nodes
    if any(is_terminating(each) and each["spec"].get("nodeName") not in silent for each in pods):
        return False
    keeps_its_name = (
        each for each in pods if each["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet"
    )
    made = Counter(map(controller_of, (e for e in pods if not is_terminating(e))))
    made.update(map(controller_of, filter(is_terminating, keeps_its_name)))
    failed, wanted = failed_jobs(cluster), Counter()
    for kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.JOB):
        for each in (
            each for each in cluster.api.items(kind.path()) if each["metadata"]["name"] not in failed
        ):
            wanted[each["metadata"]["name"]] = each["spec"].get("replicas", each["spec"].get("parallelism"))
    if any(made[name] != count for name, count in wanted.items()):
        return False
    serving = Counter(app_of(each) for each in pods if is_ready(each) and not is_terminating(each))
    for each in cluster.api.items(kinds.BUDGET.path()):
        status = each["status"]
        if "SyncFailed" not in str(status) and status["currentHealthy"] != serving[each["metadata"]["name"]]:
            return False
    return all(each["status"]["phase"] == "Running" or _is_refused(each) for each in pods)


def await_rest(cluster, also=lambda: True):
    """The scheduler backs off, so a new one is asked about each Pending pod until nothing changes."""
    layout = None
    while True:
        cluster.wait(lambda: is_at_rest(cluster) and also(), "the cluster to come to rest", 240)
        places = {each["metadata"]["uid"]: each["spec"].get("nodeName") for each in cluster.pods()}
        if layout == (layout := places):
            return
        cluster.stop_scheduler()
        for pod in (each for each in cluster.pods() if "nodeName" not in each["spec"]):
            metadata = pod["metadata"]
            cluster.set_status(kinds.POD, metadata["name"], {"conditions": None}, metadata["namespace"])
        cluster.sandbox.start_scheduler()


def seed_batches(metafunc, at_once=10):
    first, count = (metafunc.config.getoption(name) for name in ("--first-seed", "--drains"))
    seeds = range(first, first + count)
    metafunc.parametrize("seeds", [seeds[at : at + at_once] for at in range(0, count, at_once)], ids=str)


def _is_refused(pod):
    return any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))

"""tests/scenarios/platform.yaml as its drains leave it. A layout gives each app's nodes, in pod order."""

import json
from collections import Counter

from tests.support.builders import merged
from tests.support.cluster import SCENARIOS, load_scenario
from tests.support.offline import expand

DATA_VOLUMES = {
    "dashboards": "home",
    "attachments": "files",
    "basket-store": "data",
    "survey-db": "store",
    "series-store": "series",
    "pager": "state",
}
_PLACED = ("Deployment", "StatefulSet", "ReplicaSet")


def recorded_layouts():
    """Five drains in a row, none left out. `python -m benchmarks --only=platform` saves more."""
    return [json.loads(line) for line in (SCENARIOS / "platform-layouts.jsonl").read_text().splitlines()]


def drain_afresh(cluster):
    """The scheduler breaks ties at random, so each layout is another."""
    cluster.play(load_scenario("platform"))
    layout = {}
    for pod in sorted(cluster.pods(), key=lambda each: each["metadata"]["name"]):
        if pod["metadata"]["ownerReferences"][0]["kind"] in _PLACED:
            layout.setdefault(pod["metadata"]["labels"]["app"], []).append(pod["spec"]["nodeName"])
    return layout


def restore(cluster, layout):
    objects = _placed(layout)
    count = sum(each["kind"] == "Pod" for each in expand(objects))
    cluster.arrange(*objects)
    cluster.wait(
        lambda: sum(pod["status"]["phase"] == "Running" for pod in cluster.pods()) == count,
        "the pods of the DaemonSets",
    )


def first_advice(cluster):
    """The spec that the default policy has once that is taken."""
    return next((each["patch"]["spec"] for each in cluster.plan()["advice"]), {})


def offline_objects(layout):
    def with_status(item):
        if item["kind"] != "PodDisruptionBudget":
            return item
        spec, pods = item["spec"], len(layout[item["metadata"]["name"]])
        needed = spec["minAvailable"] if "minAvailable" in spec else pods - spec["maxUnavailable"]
        counts = {"expectedPods": pods, "currentHealthy": pods, "desiredHealthy": needed}
        return {**item, "status": {**counts, "disruptionsAllowed": pods - needed}}

    return expand(map(with_status, _placed(layout)))


def _placed(layout):
    def place(item):
        if item["kind"] not in _PLACED:
            return item
        app = item["spec"]["template"]["metadata"]["labels"]["app"]
        return merged(item, {"metadata": {"name": app}, "on": Counter(layout[app])})

    return [place(each) for each in load_scenario("platform")["objects"]]

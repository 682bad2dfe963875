"""Seeded clusters to drain. Each has its own nodes, zones and namespace, so a sandbox can hold several."""

import random
import re
from collections import Counter

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.scheduler.landing import forecast
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.builders import (
    HOST,
    ZONE,
    apart,
    budget,
    deployment,
    job,
    merged,
    mount,
    near,
    node,
    resource,
    spread,
    volume,
)
from tests.support.offline import bound, expand, snapshot_of


def drain_world(seed, *, zonal_volumes=False):
    """Its objects, and the nodes to drain."""
    rng, name = random.Random(seed), f"world{seed}"
    nodes = [
        node(
            f"{name}-n{number}",
            rng.choice(["2", "3", "4"]),
            zone=f"{name}-z{number % 3}",
            labels={"world": name},
        )
        for number in range(rng.randint(3, 6))
    ]
    room = rng.uniform(0.5, 0.92) * sum(1000 * int(each["status"]["allocatable"]["cpu"]) for each in nodes)
    objects, budgets, apps = [resource("v1", "Namespace", name), *nodes], [], []
    for number in range(14):
        app, size = f"{name}-w{number}", rng.choice([200, 300, 500, 700, 1000, 1400])
        workload = deployment(
            app, f"{size}m", namespace=name, nodeSelector={"world": name}, **_traits(rng, app, apps)
        )
        if zonal_volumes and rng.random() < 0.2:
            zone = f"{name}-z{rng.randrange(3)}"
            objects += bound(volume(app, mode="ReadWriteMany", zone=zone, namespace=name))
            workload["spec"]["template"]["spec"]["volumes"] = mount(app)
        if on := _placed(rng, objects, workload, min(rng.choice([1, 1, 2, 3, 3, 4]), int(room // size))):
            objects.append(merged(workload, {"on": on, "spec": {"replicas": on.total()}}))
            room -= size * on.total()
            apps.append(app)
            if rng.random() < 0.3:
                limits = [
                    {"maxUnavailable": 1},
                    {"minAvailable": 1},
                    {"minAvailable": "50%"},
                    {"minAvailable": on.total()},
                ]
                budgets.append(merged(budget(app, **rng.choice(limits)), {"metadata": {"namespace": name}}))
    return [*objects, *budgets], [rng.choice(nodes)["metadata"]["name"]]


class Troubles:
    """What is amiss in a world before its drain: some of these, by the seed."""

    def __init__(self, seed, objects, drained):
        self._rng, self._world, (self._drained,) = random.Random(f"troubles {seed}"), f"world{seed}", drained
        self._nodes, self._budgets = (
            [each["metadata"]["name"] for each in objects if each["kind"] == kind]
            for kind in ("Node", "PodDisruptionBudget")
        )

    def bring_about(self, cluster):
        chances = (
            (0.5, self._run_a_job),
            (0.3, self._spoil_a_budget),
            (0.3, self._give_a_budget_an_owner),
            (0.5, self._make_replicas_unready),
            (0.3, self._cordon_a_node),
            (0.3, self._cut_off_a_node),
        )
        for chance, trouble in chances:
            if self._rng.random() < chance:
                trouble(cluster)

    def _start(self, cluster, name, node, app, **own):
        """The other nodes are closed meanwhile, so that nothing ties it to this one."""
        built = job(name, cpu=None, on={node: 1}, namespace=self._world, nodeSelector={"world": self._world})
        built["spec"] |= own
        built["spec"]["template"]["metadata"]["labels"]["app"] = app
        others = [each for each in self._nodes if each != node]
        cluster.cordon(others)
        cluster.add(built)
        path, selector = kinds.POD.path(self._world), {"labelSelector": f"job-name={name}"}
        # Its label may clash with a neighbour's anti-affinity.
        cluster.wait(
            lambda: re.search("Running|Unschedulable", str(cluster.api.items(path, **selector))), "its pod"
        )
        cluster.uncordon(others)

    def _run_a_job(self, cluster):
        name = f"{self._world}-job"
        self._start(cluster, name, self._drained, name, backoffLimit=self._rng.choice([0, 6]))

    def _spoil_a_budget(self, cluster):
        """By a pod whose controller has no scale."""
        for name in self._rng.sample(self._budgets, min(len(self._budgets), 1)):
            path = kinds.BUDGET.path(self._world, name)
            self._start(cluster, f"{self._world}-migration", self._rng.choice(self._nodes), name)
            cluster.patch(path, {"spec": {"minAvailable": None, "maxUnavailable": 1}})
            cluster.wait(lambda path=path: "SyncFailed" in str(cluster.api.get(path)), "the budget to fail")

    def _give_a_budget_an_owner(self, cluster):
        owner = {
            "apiVersion": "example.com/v1",
            "kind": "App",
            "name": "app",
            "uid": "app",
            "controller": True,
        }
        for name in self._rng.sample(self._budgets, min(len(self._budgets), 1)):
            cluster.patch(kinds.BUDGET.path(self._world, name), {"metadata": {"ownerReferences": [owner]}})

    def _make_replicas_unready(self, cluster):
        pods = cluster.api.items(kinds.POD.path(self._world))
        pods.sort(key=lambda each: (each["metadata"]["labels"]["app"], each["spec"]["nodeName"]))
        for pod in self._rng.sample(pods, min(len(pods), 3)):
            cluster.set_unready(pod)

    def _cordon_a_node(self, cluster):
        cluster.cordon([self._rng.choice(self._nodes)])

    def _cut_off_a_node(self, cluster):
        cluster.cut_off(self._rng.choice([self._drained, *self._nodes]))


def _traits(rng, app, earlier):
    key = rng.choice([HOST, ZONE])
    return rng.choice(
        [
            *[{}] * 4,
            {"affinity": apart(app, key)},
            {"affinity": apart(rng.choice(earlier or [app]))},
            {"affinity": near(rng.choice(earlier), key)} if earlier else {},
            {"topologySpreadConstraints": spread(app, key, hard=True)},
            {"topologySpreadConstraints": spread(app, key)},
            {"kind": "StatefulSet", "own": {"podManagementPolicy": "Parallel"}},
            {"own": {"strategy": {"type": "Recreate"}}},
        ]
    )


def _placed(rng, objects, workload, replicas):
    """On nodes where they fit, as many as do."""
    on = Counter()
    for _ in range(replicas):
        ledger = Ledger(snapshot_of(expand([*objects, {**workload, "on": on + Counter({"": 1})}])))
        (waiting,) = (each for each in ledger.snapshot.pods.values() if not each.node)
        if fitting := forecast(ledger, ledger.shape(waiting)).feasible.nonzero()[0].tolist():
            on[ledger.table.names[rng.choice(fitting)]] += 1
    return on

"""Seeded clusters to drain. Each has its own nodes, zones and namespace, so a sandbox can hold several."""

import random
from collections import Counter

from kube_rebalancer.scheduler.landing import forecast
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.builders import HOST, ZONE, apart, budget, deployment, merged, near, node, resource, spread
from tests.support.offline import expand, snapshot_of


def drain_world(seed):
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

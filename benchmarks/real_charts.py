"""The contest on tests/scenarios/platform.yaml, drained afresh for each round."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks import contest
from kube_rebalancer.cluster.client.api import Json
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.cluster import Cluster
from tests.support.drained_platform import DATA_VOLUMES, drain_afresh, first_advice, restore


def measure(drains: int, descheduler_binary: Path | None, layouts_file: Path) -> Json:
    contenders: dict[str, contest.Contender] = {
        "default": contest.operator,
        "first advice": lambda cluster: contest.operator(cluster, **first_advice(cluster)),
    }
    if descheduler_binary:
        passes = partial(contest.descheduler_passes, descheduler_binary)
        contenders["descheduler"] = passes
        contenders["descheduler, local storage too"] = partial(passes, local_storage=True)
    rounds: dict[str, list[Json]] = defaultdict(list)
    with Sandbox() as sandbox, layouts_file.open("w") as layouts:
        cluster = Cluster(sandbox)
        cluster.install_operator()
        for drain in range(1, drains + 1):
            layout = drain_afresh(cluster)
            print(json.dumps(layout), file=layouts)
            for title, contender in contenders.items():
                if not cluster.pods():
                    restore(cluster, layout)
                rounds[title].append(contest.judge(cluster, contender, holding_data=DATA_VOLUMES))
                print(f"platform, drain {drain}, {title}: {rounds[title][-1]}", flush=True)
                cluster.wipe()
    return {title: contest.summary(each) for title, each in rounds.items()}

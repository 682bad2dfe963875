"""A patch night on real nodes, whose kubelet and containers are really stopped and started."""

import os
import threading

from tests.support.builders import budget
from tests.support.nights import Night
from tests.support.real.cluster import WITHDRAWING, server
from tests.support.real.traffic import Traffic


def test_a_whole_night_fails_no_request_on_a_new_connection(cluster, tmp_path):
    stateful = server("db", 2, kind="StatefulSet")
    cluster.add(*server("one", 1), budget("one", minAvailable=1), *server("web", 3, "graceful"), *stateful)
    cluster.await_settled()
    night, requests, rebooted = Night(cluster), tmp_path / "reboot", []
    os.mkfifo(requests)

    def reboot_on_request():
        for _ in cluster.sandbox.nodes:
            rebooted.append(name := requests.read_text().strip())
            cluster.sandbox.reboot(name)

    threading.Thread(target=reboot_on_request, daemon=True).start()
    with Traffic(cluster, "one", "web", "db") as traffic:
        result = night.run("--all", script=f'echo "$NODE" > {requests}', **WITHDRAWING).result
        cluster.await_settled()
    print(dict(traffic.sent), traffic.failures("kept"), result["endTime"], result["startTime"])
    assert (sorted(rebooted), night.cordoned(), night.leftovers()) == (sorted(cluster.sandbox.nodes), [], [])
    assert (traffic.failures("new"), min(traffic.sent.values()) > 500) == ({}, True)

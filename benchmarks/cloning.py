"""Fills a sandbox with copies of workloads that its own control plane has made.

Through the API, 30,000 pods take 90,000 writes and the controllers' reaction to each. Here the controllers, a
binding and the kubelet make one workload of each design, and its bytes in etcd are copied under other names.
Every replacement has the length of what it replaces, so the protobuf stays valid and each copy is as large as
its original.
"""

import json
import random
import re
import uuid
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import urllib3

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from tests.support.cluster import Cluster

_MOST_WRITES_IN_A_TRANSACTION = 128
_UID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HASH_LETTERS = b"456789bcdf"

Entry = tuple[bytes, bytes]


def load(cluster: Cluster, objects: list[Json]) -> None:
    """Each Deployment's `on` says where its pods are. Names of one kind must be of one length."""
    sandbox, etcd = cluster.sandbox, _Etcd(cluster.sandbox.etcd_url)
    designs: dict[str, list[Json]] = {}
    for workload in (each for each in objects if "on" in each):
        design = json.dumps(workload["spec"]).replace(workload["metadata"]["name"], "")
        designs.setdefault(design, []).append(workload)
    cluster.arrange(
        *(each for each in objects if "on" not in each), *(alike[0] for alike in designs.values())
    )
    originals = [(_Original(cluster, etcd, alike[0]), alike[1:]) for alike in designs.values()]

    # Nobody must see a ReplicaSet without its pods, nor start from a cache that lags behind etcd.
    for program in ("kube-scheduler", "kube-controller-manager", "kube-apiserver"):
        sandbox.processes.stop(program)
    etcd.put(entry for original, others in originals for each in others for entry in original.copied_as(each))
    sandbox.start_api_server()
    sandbox.start_controllers()
    sandbox.start_scheduler()
    cluster.await_settled(seconds=600)


class _Etcd:
    """Through etcd's JSON gateway."""

    def __init__(self, url: str) -> None:
        self._url = url

    def starting_with(self, prefix: str) -> list[Entry]:
        start = prefix.encode()
        found = self._call("range", {"key": _text(start), "range_end": _text(start + b"\xff")})
        return [(b64decode(each["key"]), b64decode(each["value"])) for each in found["kvs"]]

    def put(self, entries: Iterator[Entry]) -> None:
        while batch := list(islice(entries, _MOST_WRITES_IN_A_TRANSACTION)):
            writes = [{"requestPut": {"key": _text(key), "value": _text(value)}} for key, value in batch]
            self._call("txn", {"success": writes})

    def _call(self, method: str, body: Json) -> Json:
        response = urllib3.request("POST", f"{self._url}/v3/kv/{method}", json=body, timeout=60)
        assert response.status == 200, response.data
        return response.json()


class _Original:
    def __init__(self, cluster: Cluster, etcd: _Etcd, workload: Json) -> None:
        self._namespace, self._name = workload["metadata"]["namespace"], workload["metadata"]["name"]
        pods = sorted(cluster.pods(self._name), key=lambda pod: pod["metadata"]["name"])
        self._nodes = [pod["spec"]["nodeName"] for pod in pods]
        self._hash = pods[0]["metadata"]["labels"]["pod-template-hash"].encode()
        deployments, replica_sets, self._pods = (
            etcd.starting_with(f"/registry/{kind.plural}/{self._namespace}/{self._name}")
            for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD)
        )
        self._owners = deployments + replica_sets
        self._uids = sorted({uid for _, value in self._owners + self._pods for uid in _UID.findall(value)})

    def copied_as(self, workload: Json) -> Iterator[Entry]:
        name = workload["metadata"]["name"]
        rng = random.Random(name)
        changes = {
            self._name.encode(): name.encode(),
            self._namespace.encode(): workload["metadata"]["namespace"].encode(),
            self._hash: bytes(rng.choices(_HASH_LETTERS, k=len(self._hash))),
            **{uid: str(uuid.UUID(int=rng.getrandbits(128), version=4)).encode() for uid in self._uids},
        }
        for entry in self._owners:
            yield _changed(entry, changes)
        for entry, old, new in zip(self._pods, self._nodes, Counter(workload["on"]).elements(), strict=True):
            yield _changed(entry, {**changes, old.encode(): new.encode()})


def _changed(entry: Entry, changes: dict[bytes, bytes]) -> Entry:
    key, value = entry
    for old, new in changes.items():
        assert len(old) == len(new), (old, new)
        key, value = key.replace(old, new), value.replace(old, new)
    return key, value


def _text(data: bytes) -> str:
    return b64encode(data).decode()

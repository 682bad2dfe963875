"""What reading costs: one cluster as JSON and as YAML, and a policy that unzips to gigabytes."""

import gzip
import json
import tempfile
from pathlib import Path

import yaml

from benchmarks import large
from benchmarks.meter import metered, typical
from kube_rebalancer.cluster.client.api import Json
from tests.support.commands import COMMAND
from tests.support.offline import as_list, expand

_REPEATS = 3
_UNZIPPED_MEBIBYTES = 3000
_EXPECTING_BAD_INPUT = ("/bin/sh", "-c", '"$@"; test $? = 2', "sh")


def write_cluster(folder: Path, node_count: int) -> None:
    objects = expand(large.dealt_out(node_count, pinned=False))
    (folder / "cluster.json").write_bytes(as_list(objects))
    with (folder / "cluster.yaml").open("w") as file:
        file.write("apiVersion: v1\nitems:\n")
        for each in objects:
            # Through JSON, so that shared parts are written out, as kubectl does, and not as aliases.
            yaml.dump([json.loads(json.dumps(each))], file, yaml.CSafeDumper)
        file.write("kind: List\n")


def measure(node_count: int = 1000) -> Json:
    results: Json = {"nodes": node_count}
    with tempfile.TemporaryDirectory() as name:
        folder, plans = Path(name), set()
        write_cluster(folder, node_count)
        for form in ("JSON", "YAML"):
            path = folder / f"cluster.{form.lower()}"
            readings = [metered(*COMMAND, "plan", "-f", path, "-o", "json") for _ in range(_REPEATS)]
            results[form] = {**typical(readings), "file MiB": round(path.stat().st_size / 2**20, 1)}
            plans.add(readings[0].output)
        results["same plan"] = len(plans) == 1
        for key in ("seconds", "MiB"):
            results[f"{key} ratio"] = round(results["YAML"][key] / results["JSON"][key], 1)

        policy = folder / "policy.yaml.gz"
        policy.write_bytes(gzip.compress(b" " * 2**20) * _UNZIPPED_MEBIBYTES)
        command = (*_EXPECTING_BAD_INPUT, *COMMAND, "plan", "--example", "--policy", policy)
        results["refusing a gzipped policy"] = {
            **typical([metered(*command) for _ in range(_REPEATS)]),
            "file MiB": round(policy.stat().st_size / 2**20, 1),
        }
    return results

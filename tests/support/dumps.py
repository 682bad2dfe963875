"""What `kubectl cluster-info dump -A` writes. tests/cluster/cli/test_offline.py has the real one."""

import json

import yaml

from tests.support.builders import node

NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system", "shop")
_FILES = {
    "events": ("v1", "Event"),
    "replication-controllers": ("v1", "ReplicationController"),
    "services": ("v1", "Service"),
    "daemonsets": ("apps/v1", "DaemonSet"),
    "deployments": ("apps/v1", "Deployment"),
    "replicasets": ("apps/v1", "ReplicaSet"),
    "pods": ("v1", "Pod"),
}


def _printed(output, api_version, kind, objects):
    items = [
        {key: value for key, value in each.items() if key not in ("apiVersion", "kind")}
        for each in objects
        if each["kind"] == kind
    ]
    listed = {"kind": f"{kind}List", "apiVersion": api_version, "metadata": {}, "items": items or None}
    if output == "json":
        return json.dumps(listed, indent=4).encode() + b"\n"
    return b"---\n" + yaml.dump(json.loads(json.dumps(listed)), Dumper=yaml.CSafeDumper).encode()


def start(title):
    return b"==== START %s ====\n" % title


def end(title):
    return b"==== END %s ====\n" % title


def dump_files(objects, output, log=lambda title: b"started\n", namespaces=NAMESPACES):
    """By path, in the order of the stream. `log` is given the words between START and the closing `====`."""
    files = {f"nodes.{output}": _printed(output, "v1", "Node", objects).removeprefix(b"---\n")}
    for namespace in namespaces:
        inside = [each for each in objects if each["metadata"].get("namespace") == namespace]
        for stem, (api_version, kind) in _FILES.items():
            files[f"{namespace}/{stem}.{output}"] = _printed(output, api_version, kind, inside)
        for name in (each["metadata"]["name"] for each in inside if each["kind"] == "Pod"):
            title = f"logs for container app of pod {namespace}/{name}".encode()
            files[f"{namespace}/{name}/logs.txt"] = start(title) + log(title) + end(title)
    return files


def dump_stream(*arguments, **options):
    return b"".join(dump_files(*arguments, **options).values())


def awkward_log(title):
    """Bad UTF-8, objects after the log's own END, another log's START, and no last line break."""
    ghosts = b"".join(_printed(output, "v1", "Node", [node("ghost")]) for output in ("json", "yaml"))
    other = b"logs for container app of pod shop/ghost"
    return b"\xff\xfe\0\x1b[0m\n" + ghosts + end(title) + ghosts + start(other) + start(title) + b"caf\xe9"

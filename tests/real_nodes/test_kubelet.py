"""What only a real kubelet shows."""

import json

from tests.support.commands import outcomes
from tests.support.drainers import drain
from tests.support.real.cluster import server
from tests.support.real.sandbox import SYSCTL_OF_THE_FIRST_NODE


def test_a_replacement_that_its_kubelet_rejects_is_named_with_the_reason_and_leaves_no_pod(cluster):
    sysctls = {"sysctls": [{"name": SYSCTL_OF_THE_FIRST_NODE, "value": "1024"}]}
    cluster.start_on("node-1", *server("picky", 2, cpu="500m", securityContext=sysctls))
    originals = cluster.pod_names()
    (move,) = cluster.apply(code=1)["moves"]
    assert move["outcome"] == "NotReady"
    assert "SysctlForbidden" in move["message"]
    cluster.await_settled()
    assert cluster.pod_names() == originals


def test_a_pod_that_was_resized_in_place_is_warned_of_with_a_remedy_that_keeps_its_size(cluster):
    cluster.start_on("node-2", *server("web", 1))
    size = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "300m"}}}]}}
    cluster.kubectl("patch", "pod", *cluster.pod_names(), "--subresource=resize", "-p", json.dumps(size))
    cluster.wait(
        lambda: cluster.pods()[0]["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"] == "300m",
        "the resize",
    )
    (warning,) = cluster.ask("drain", "node-2", "--dry-run", "--check")["warnings"]
    assert warning["reason"] == "Resized"
    cluster.paste(warning["remedy"])
    cluster.await_settled()
    assert cluster.pods()[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "300m"


def test_an_empty_dir_with_data_outlasts_a_refused_drain_and_goes_with_its_flag(cluster):
    workload, service = server("store", 1, volumes=[{"name": "files", "emptyDir": {}}])
    (own,) = workload["spec"]["template"]["spec"]["containers"]
    own["volumeMounts"] = [{"name": "files", "mountPath": "/srv/files"}]
    cluster.start_on("node-2", workload, service)
    uid, host = cluster.pods()[0]["metadata"]["uid"], cluster.sandbox.nodes["node-2"]
    path = f"/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~empty-dir/files/upload"
    host.shell(f"echo kept > {path}")
    cluster.cli("drain", "node-2", "--yes", code=1)
    assert host.shell(f"cat {path}") == "kept\n"
    result = drain(cluster, "node-2", "--delete-emptydir-data")
    assert (outcomes(result), [each["volume"] for each in result["lostVolumes"]]) == (["Moved"], ["files"])
    cluster.wait(lambda: not host.shell(f"cat {path} 2>/dev/null || true"), "the volume to go")

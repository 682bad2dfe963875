"""Fields of a pod's spec that a later Kubernetes may bring."""

import pytest

from tests.support.builders import REQUIRED, apart, container, deployment, node, piled, pod, spread
from tests.support.commands import cli, cli_json, moved_apps, staying
from tests.support.offline import as_list, changed, expand, plan_of, snapshot_of

SECRET = "do-not-store"
NEW = {"novelty": {"token": SECRET}}


def why(plan, prefix):
    (entry,) = staying(plan, prefix)
    return entry["reason"], entry["message"]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("novelty", NEW),
        ("containers.novelty", {"containers": [container("500m", **NEW)]}),
        ("initContainers.resources.novelty", {"initContainers": [container(name="init", resources=NEW)]}),
        ("resources.novelty", {"resources": NEW}),
        ("volumes.novelty", {"volumes": [{"name": "new", **NEW}]}),
        ("tolerations.novelty", {"tolerations": [{"operator": "Exists", **NEW}]}),
        ("topologySpreadConstraints.novelty", {"topologySpreadConstraints": spread("app0", **NEW)}),
        ("affinity.novelty", {"affinity": NEW}),
        ("affinity.nodeAffinity.novelty", {"affinity": {"nodeAffinity": NEW}}),
        (f"affinity.podAntiAffinity.{REQUIRED}.novelty", {"affinity": apart("other", **NEW)}),
    ],
)
def test_an_unknown_field_makes_that_pod_alone_unpredictable_and_is_named(path, fields):
    plan = plan_of(changed(expand(piled()), "Pod", "app0-0", spec=fields))
    message = f"its spec has '{path}', which this release does not know"
    assert why(plan, "app0-0") == ("Unpredictable", message)
    assert [move["pod"] for move in plan["moves"] if move["pod"].startswith("app0")] == ["app0-1"]


def test_a_snapshot_keeps_the_name_of_an_unknown_field_and_not_its_value():
    objects = expand([node("a"), node("b"), deployment("web", "2", on={"a": 2}, **NEW)])
    saved = cli("snapshot", "-f", "-", stdin=as_list(objects)).stdout
    assert SECRET not in saved
    message = "its spec has 'novelty', which this release does not know"
    assert why(cli_json("plan", "-f", "-", stdin=saved), "web-0") == ("Unpredictable", message)


def test_only_the_first_few_of_many_unknown_fields_are_named():
    plan = plan_of(expand(piled(**dict.fromkeys("edcba", 1))))
    assert why(plan, "app0-0")[1] == "its spec has 'a', 'b', 'c' and more, which this release does not know"


def test_a_field_that_is_null_is_unset_whether_known_or_not():
    assert moved_apps(plan_of(expand(piled(novelty=None, tolerations=None)))) == ["app0", "app1"]


HARMLESS_IN_A_SPEC = """
    ephemeralContainers dnsPolicy serviceAccountName serviceAccount automountServiceAccountToken
    hostPID hostIPC shareProcessNamespace securityContext imagePullSecrets hostname subdomain hostAliases
    dnsConfig readinessGates runtimeClassName enableServiceLinks setHostnameAsFQDN os
    hostnameOverride
"""
HARMLESS_IN_A_CONTAINER = """
    command args workingDir envFrom env resizePolicy volumeDevices livenessProbe
    terminationMessagePath terminationMessagePolicy imagePullPolicy securityContext stdin stdinOnce
    tty
"""
HARMLESS_VOLUMES = """
    gitRepo secret nfs glusterfs flexVolume cephfs flocker downwardAPI fc azureFile configMap quobyte
    photonPersistentDisk projected scaleIO storageos csi
"""


@pytest.mark.parametrize("null", [{}, {"overhead": None}], ids=["one pass", "with a null"])
def test_the_known_fields_that_cannot_bear_on_scheduling_leave_no_trace(null):
    inside = {**dict.fromkeys(HARMLESS_IN_A_CONTAINER.split(), SECRET), "resources": {"claims": [SECRET]}}
    full = pod(
        "full",
        containers=[container(**inside)],
        initContainers=[container(**inside)],
        volumes=[{"name": kind, kind: {"name": SECRET}} for kind in HARMLESS_VOLUMES.split()],
        tolerations=[{"key": "k", "tolerationSeconds": 300}],
        **dict.fromkeys(HARMLESS_IN_A_SPEC.split(), SECRET),
        **null,
    )
    bare = pod("bare", initContainers=[container()], tolerations=[{"key": "k"}])
    pods = snapshot_of([full, bare]).pods
    assert pods["default", "full"].spec is pods["default", "bare"].spec

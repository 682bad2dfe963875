"""The notes on a scheduler that we have not tested."""

import pytest

from kube_rebalancer.model.kube.versions import newer_than_tested
from kube_rebalancer.planning.output.notes import future_notes
from kube_rebalancer.sandbox.binaries import DEFAULT_VERSION
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.builders import node, piled
from tests.support.offline import expand, snapshot_of


def notes_on(objects, version="v1.34.3"):
    snapshot = snapshot_of(expand(objects))
    snapshot.server_version = version
    return future_notes(Ledger(snapshot))


def test_a_cluster_that_packs_on_purpose_is_said_to_once():
    (note,) = notes_on(piled(schedulerName="gke.io/optimize-utilization-scheduler"))
    assert "packs its nodes on purpose" in note
    assert "the profile balanced" in note
    assert notes_on(piled(schedulerName="volcano")) == []


@pytest.mark.parametrize(
    ("version", "short"), [("v1.35.0-gke.1", "1.35"), ("1.100", "1.100"), ("v2.0.0", "2.0")]
)
def test_a_server_newer_than_we_have_tested_gets_one_warning(version, short):
    (note,) = notes_on(piled(), version)
    assert note.startswith(f"Kubernetes {short} is newer than 1.34")


@pytest.mark.parametrize("version", [DEFAULT_VERSION, "v1.34.99-eks-1", "v1.9.0", "", "unknown"])
def test_a_tested_older_or_unreadable_version_gets_no_warning(version):
    assert newer_than_tested(version) is None


def test_without_a_server_version_a_newer_kubelet_gets_the_warning():
    (note,) = notes_on([node("a", status={"nodeInfo": {"kubeletVersion": "v1.36.2"}})], "")
    assert note.startswith("Kubernetes 1.36 is newer")

"""The image, really built, and run as a pod would run it."""

import os
import re
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from kube_rebalancer.sandbox.processes import free_ports
from tests.support.builders import piled, policy
from tests.support.charts import NAMESPACE
from tests.support.commands import outcomes, run
from tests.support.images import ACCOUNT, Image, descendants
from tests.support.releases import on_loopback
from tests.support.witness import Witness

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def image(pytestconfig):
    return Image(pytestconfig.cache.mkdir("image"))


@pytest.fixture(scope="module")
def container(image):
    name = image.create_container()
    yield name
    image.buildah("rm", name)


@pytest.fixture
def pod(image, container, cluster, tmp_path):
    """The image's own command, with a service account and no kubeconfig. Gives buildah's process."""
    sandbox, account = cluster.sandbox, tmp_path / "account"
    account.mkdir()
    (account / "token").write_text(sandbox.service_account_token(NAMESPACE, "kube-rebalancer"))
    shutil.copy(sandbox.authority, account / "ca.crt")
    for path in (account, *account.iterdir()):
        path.chmod(0o755 if path.is_dir() else 0o644)
    (cluster.operators["image"],) = free_ports(1)
    command = image.command(
        container,
        on_loopback(image.config["Cmd"], cluster.operators["image"]),
        f"--volume={account}:{ACCOUNT}:ro",
        "--env=KUBERNETES_SERVICE_HOST=127.0.0.1",
        f"--env=KUBERNETES_SERVICE_PORT={sandbox.port}",
    )
    process = sandbox.processes.start("image", command)
    yield process
    for pid in descendants(process.pid) if process.poll() is None else ():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_the_dockerfile_builds_an_image_that_plans_with_no_cluster(image, container):
    assert "would take the imbalance" in run(*image.command(container, ["plan", "--example"])).stdout


def test_the_image_rebalances_as_its_non_root_user_with_a_mounted_token(cluster, pod):
    cluster.arrange(*piled())
    cluster.await_scheduler()
    cluster.wait(lambda: pod.poll() is not None or cluster.endpoint("/readyz", "image"), "readiness")
    assert pod.poll() is None
    with Witness(cluster.sandbox) as witness:
        cluster.add(policy())
        assert outcomes(cluster.await_run()) == ["Moved"] * 2
        cluster.assert_whole({"app0": 2, "app1": 2})
    assert (witness.dipped, cluster.layout()) == ([], {"a": 2, "b": 2})

    operator = descendants(pod.pid)[-1]
    assert b"/opt/kube-rebalancer/bin/python" in Path(f"/proc/{operator}/cmdline").read_bytes()
    identities = re.findall(r"(?m)^[UG]id:(.*)", Path(f"/proc/{operator}/status").read_text())
    assert set("".join(identities).split()) == {"65532"}

    os.kill(operator, signal.SIGTERM)
    assert pod.wait(60) == 0
    assert cluster.lease_holder() == ""
    assert "Traceback" not in cluster.log("image")

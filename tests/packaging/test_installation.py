"""The product as it is shipped: a wheel, a git URL, and the Dockerfile's steps."""

import json
import shutil

import pytest

from tests.support.builders import piled, policy
from tests.support.commands import outcomes, run

pytestmark = pytest.mark.timeout(900)
ARBITRARY_UID = 54321


def test_a_wheel_and_a_git_url_each_give_working_commands(cluster, installations, tmp_path):
    for programs in installations.result().environments:
        assert (
            "would take the imbalance"
            in run(programs / "kube-rebalancer", "plan", "--example", cwd=tmp_path).stdout
        )
        assert (
            "<svg"
            in run(programs / "kubectl-rebalance", "plan", "--example", "-o", "html", cwd=tmp_path).stdout
        )
        assert "needs an extra" in run(programs / "kube-rebalancer", "demo", code=1).stderr
        cluster.arrange(*piled())
        flags = ["--yes", "-o", "json", "--policy=-", f"--kubeconfig={cluster.sandbox.kubeconfig}"]
        done = run(programs / "kube-rebalancer", "apply", *flags, stdin=json.dumps(policy()), cwd=tmp_path)
        assert outcomes(json.loads(done.stdout)) == ["Moved"] * 2
        cluster.wipe()


def test_the_image_runs_under_an_arbitrary_uid_with_a_read_only_home(cluster, installations, tmp_path):
    image = installations.result().image
    assert int(image["USER"].partition(":")[0]) > 0
    (tmp_path / "home").mkdir(0o555)
    nobody = ["unshare", "--user", f"--map-user={ARBITRARY_UID}", "--map-group=0", "env", "-i"]
    nobody += [
        f"{key}={value}"
        for key, value in {**image["ENV"], "HOME": tmp_path / "home", "TMPDIR": tmp_path / "home"}.items()
    ]
    assert run(*nobody, shutil.which("id"), "-u").stdout == f"{ARBITRARY_UID}\n"
    run(*nobody, shutil.which("touch"), tmp_path / "home" / "file", code=1)

    cluster.arrange(*piled(), policy())
    flags = [image["CMD"][0], f"--kubeconfig={cluster.operator_kubeconfig()}"]
    cluster.operators["image"] = None
    cluster.sandbox.processes.start("image", [*nobody, *image["ENTRYPOINT"], *flags])
    assert outcomes(cluster.await_run()) == ["Moved"] * 2
    # A second run needs the watch on policies, which shows that kopf has started too.
    assert cluster.run_now()["moves"] == []

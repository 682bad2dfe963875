"""The product as it is shipped: a wheel, a git URL, and the Dockerfile's steps."""

import json
import shutil

import pytest

from tests.support.builders import piled, policy
from tests.support.commands import outcomes, run
from tests.support.installations import (
    as_git_url,
    as_wheel,
    clean_copy,
    fetch_dependencies,
    follow_dockerfile,
    install,
)

pytestmark = [pytest.mark.timeout(900), pytest.mark.early]
ARBITRARY_UID = 54321


@pytest.fixture(autouse=True)
def _installing(pytestconfig, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", fetch_dependencies(pytestconfig.cache.mkdir("wheels")).as_uri())
    monkeypatch.setenv("PIP_NO_INDEX", "true")
    # Few of the dependencies' modules are ever imported, so each is compiled only then.
    monkeypatch.setenv("PIP_COMPILE", "false")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    # The checkout must not stand in for what was installed.
    monkeypatch.delenv("PYTHONPATH", raising=False)


def test_a_wheel_and_a_git_url_each_give_working_commands(cluster, tmp_path):
    def installed(program, *arguments, **options):
        return run(programs / program, *arguments, cwd=tmp_path, **options)

    for package in (as_git_url, as_wheel):
        with clean_copy(tmp_path) as checkout:
            programs = install(package(checkout), tmp_path / "environment")
        assert "would take the imbalance" in installed("kube-rebalancer", "plan", "--example").stdout
        assert "<svg" in installed("kubectl-rebalance", "plan", "--example", "-o", "html").stdout
        assert "needs an extra" in installed("kube-rebalancer", "demo", code=1).stderr
    cluster.arrange(*piled())
    cluster.await_scheduler()
    flags = ["--yes", "-o", "json", "--policy=-", f"--kubeconfig={cluster.sandbox.kubeconfig}"]
    done = installed("kube-rebalancer", "apply", *flags, stdin=json.dumps(policy()))
    assert outcomes(json.loads(done.stdout)) == ["Moved"] * 2


def test_the_image_runs_under_an_arbitrary_uid_with_a_read_only_home(cluster, tmp_path):
    with clean_copy(tmp_path) as checkout:
        image = follow_dockerfile(checkout, tmp_path / "root")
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

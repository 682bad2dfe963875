"""The product as it is shipped: a wheel, a git URL, and the Dockerfile's steps."""

import json
import shlex
import shutil
import sys

import pytest

from tests.support.builders import piled, policy
from tests.support.commands import ROOT, outcomes, run

pytestmark = pytest.mark.timeout(900)
ARBITRARY_UID = 54321


@pytest.fixture
def checkout(tmp_path):
    """A clean copy, from which nothing can import by accident once it is removed."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests", "out")
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=ignored)


def test_a_wheel_and_a_git_url_each_give_working_commands(cluster, checkout, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", checkout)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *arguments, cwd=checkout)
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv" / "bin"

    for source in (*(tmp_path / "dist").glob("*.whl"), f"git+file://{checkout}"):
        run(programs / "pip", "install", "--constraint", ROOT / "constraints.txt", source)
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
        run(programs / "pip", "uninstall", "--yes", "kube-rebalancer")


def follow_dockerfile(context, root):
    """Carries out each instruction under `root`. Only what the last stage copies is left."""
    workdir, image = root, {"ENV": {}}

    def rooted(word):
        return str(root / word[1:]) if word.startswith("/") else word

    for line in (ROOT / "Dockerfile").read_text().splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "WORKDIR":
            workdir = root / rest[1:]
            workdir.mkdir(parents=True)
        elif instruction == "COPY" and rest.startswith("--from"):
            assert (root / rest.split()[1][1:]).is_dir()
            shutil.rmtree(workdir)
        elif instruction == "COPY":
            *sources, target = rest.split()
            (workdir / target).mkdir(exist_ok=True)
            for source in sources:
                assert f"!{source}\n" in (ROOT / ".dockerignore").read_text()
                run(
                    "cp",
                    "-R",
                    f"{source}/." if (context / source).is_dir() else source,
                    workdir / target,
                    cwd=context,
                )
        elif instruction == "RUN":
            program, *arguments = map(rooted, shlex.split(rest))
            run(sys.executable if program == "python" else program, *arguments, cwd=workdir)
        elif instruction == "ENV":
            image["ENV"] |= dict(each.split("=") for each in rest.split())
        elif instruction in ("ENTRYPOINT", "CMD"):
            image[instruction] = list(map(rooted, json.loads(rest)))
        else:
            assert instruction in ("FROM", "USER", "#", ""), f"this test cannot follow {instruction}"
            image[instruction] = rest
    return image


def test_the_image_runs_under_an_arbitrary_uid_with_a_read_only_home(cluster, checkout, tmp_path):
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

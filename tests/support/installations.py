"""Installs the product in each way that it is shipped, from a clean copy that is then removed."""

import fcntl
import hashlib
import json
import shlex
import shutil
import sys
import tomllib
from contextlib import contextmanager

from tests.support.commands import ROOT, run

CONSTRAINTS = ROOT / "constraints.txt"


def fetch_dependencies(cache):
    """A folder of wheels that all workers share: reading the index is most of what an installation costs."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    folder = cache / hashlib.sha256(repr((wanted, CONSTRAINTS.read_text(), sys.version)).encode()).hexdigest()
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            run(sys.executable, "-m", "pip", "wheel", "-w", folder, "--constraint", CONSTRAINTS, *wanted)
            (folder / "complete").touch()
    return folder


@contextmanager
def clean_copy(folder):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests", "out")
    checkout = shutil.copytree(ROOT, folder / "checkout", ignore=ignored)
    yield checkout
    shutil.rmtree(checkout)


def as_wheel(checkout):
    dist = checkout.with_name("dist")
    run(sys.executable, "-m", "build", "--outdir", dist, checkout)
    (wheel,) = dist.glob("*.whl")
    return wheel


def as_git_url(checkout):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *arguments, cwd=checkout)
    return f"git+file://{checkout}"


def install(source, environment):
    """Returns the folder of the programs. Of an earlier installation, only the dependencies are kept."""
    pip = [sys.executable, "-m", "pip", f"--python={environment}"]
    if environment.exists():
        run(*pip, "uninstall", "--yes", "kube-rebalancer")
    else:
        run(sys.executable, "-m", "venv", "--without-pip", environment)
    assert list(environment.glob("lib/*/site-packages/kube_rebalancer*")) == []
    run(*pip, "install", "--constraint", CONSTRAINTS, source)
    return environment / "bin"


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

"""Installs the product in each way that it is shipped, from a clean copy that is then removed."""

import json
import shlex
import shutil
import sys
from typing import NamedTuple

from tests.support.commands import ROOT, run


class Installations(NamedTuple):
    environments: list
    """The programs of a wheel's installation, and of a git URL's."""
    image: dict


def install_all(folder):
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests", "out")
    checkout = shutil.copytree(ROOT, folder / "checkout", ignore=ignored)
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", checkout)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *arguments, cwd=checkout)
    (wheel,) = (folder / "dist").glob("*.whl")
    environments = []
    for name, source in {"wheel": wheel, "git": f"git+file://{checkout}"}.items():
        run(sys.executable, "-m", "venv", folder / name)
        environments.append(folder / name / "bin")
        run(environments[-1] / "pip", "install", "--constraint", ROOT / "constraints.txt", source)
    image = follow_dockerfile(checkout, folder / "root")
    shutil.rmtree(checkout)
    return Installations(environments, image)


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

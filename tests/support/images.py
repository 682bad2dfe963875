"""The Dockerfile, built and run by buildah, which needs no daemon.

Nothing is pulled. The base image is a stand-in under the Dockerfile's name for it: Debian of the same
release, with that release's Python.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

from tests.support.commands import ROOT, run

# Not by way of /var/run: buildah would follow that link out of the container.
ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"
_NAME = "localhost/kube-rebalancer"
_OFFLINE = "[global]\nno-index = true\nfind-links = /wheels\n"


class Image:
    """It is kept in `cache`, and built again when anything that goes into it has changed."""

    def __init__(self, cache):
        assert os.geteuid() == 0, "debootstrap and buildah's chroot need root"
        for program in ("buildah", "debootstrap"):
            assert shutil.which(program), f"{program} is missing; `make neighbours` installs it"
        self._cache, self._store = cache, cache / "store"
        self._buildah = ["buildah", "--storage-driver=vfs", f"--root={self._store / 'root'}"]
        self._buildah.append(f"--runroot={self._store / 'run'}")
        built, digest = self._store / "built", _digest_of_context()
        if not (built.exists() and built.read_text() == digest):
            shutil.rmtree(self._store, ignore_errors=True)
            self._build()
            built.write_text(digest)
        self.config = json.loads(self.buildah("inspect", "--type=image", _NAME))["OCIv1"]["config"]

    def buildah(self, *arguments):
        return run(*self._buildah, *arguments).stdout.strip()

    def save(self, archive, name):
        self.buildah("push", _NAME, f"docker-archive:{archive}:{name}")

    def create_container(self):
        return self.buildah("from", "--pull-never", _NAME)

    def command(self, container, arguments, *options):
        """Runs the entry point, as the image's user."""
        entry = [*self.config["Entrypoint"], *arguments]
        return [*self._buildah, "run", "--isolation=chroot", *options, container, "--", *entry]

    def _build(self):
        (base,) = set(re.findall(r"(?m)^FROM (\S+)", (ROOT / "Dockerfile").read_text()))
        python, release = re.fullmatch(r"python:(\d+\.\d+)[\d.]*-slim-(\w+)", base).groups()
        container = self.buildah("from", "scratch")
        self.buildah("add", container, self._debian(release, python), "/")
        self.buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", container)
        self.buildah("commit", "--rm", container, base)
        wheels = f"--volume={self._wheels(python)}:/wheels:ro"
        self.buildah("build", "--isolation=chroot", "--pull-never", wheels, f"--tag={_NAME}", ROOT)

    def _debian(self, release, python):
        archive, root = self._cache / f"{release}-{python}.tar", self._cache / "debian"
        if not archive.exists():
            shutil.rmtree(root, ignore_errors=True)
            # In a mount namespace of its own, so that an interrupted run leaves nothing mounted.
            flags = ["--variant=minbase", "--include=python3-venv"]
            run("unshare", "--mount", "debootstrap", *flags, release, root)
            (root / "usr/local/bin/python").symlink_to(f"/usr/bin/python{python}")
            (root / "etc/pip.conf").write_text(_OFFLINE)
            unfinished = archive.with_suffix(".part")
            run("tar", "-cf", unfinished, "-C", root, "--exclude=./dev/*", "--exclude=./var/cache/apt", ".")
            unfinished.rename(archive)
            shutil.rmtree(root)
        return archive

    def _wheels(self, python):
        """Fetched out here, where pip has the user's settings and certificates."""
        project, folder = tomllib.loads((ROOT / "pyproject.toml").read_text()), self._cache / "wheels"
        wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
        flags = [f"--python-version={python}", "--only-binary=:all:", f"--constraint={ROOT}/constraints.txt"]
        run(sys.executable, "-m", "pip", "download", f"--dest={folder}", *flags, *wanted)
        return folder


def _digest_of_context():
    admitted = re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text())
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for top in (ROOT / name for name in ("Dockerfile", ".dockerignore", *admitted)):
        for path in (top, *sorted(top.rglob("*"))):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(repr((str(path), path.read_bytes())).encode())
    return digest.hexdigest()


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(word) for path in tasks for word in path.read_text().split()]
    return [each for child in children for each in (child, *descendants(child))]

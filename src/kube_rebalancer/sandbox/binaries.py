"""Installs the control plane's programs from conda-forge, once, into the user's cache."""

import asyncio
import fcntl
import importlib.util
import os
import sys
from pathlib import Path

from kube_rebalancer.model.errors import RebalancerError

DEFAULT_VERSION = "1.34.3"


def require_extra() -> None:
    if not all(importlib.util.find_spec(module) for module in ("rattler", "trustme")):
        raise RebalancerError("the sandbox needs an extra: from a clone, run pip install '.[sandbox]'")


def control_plane(version: str = DEFAULT_VERSION) -> Path:
    specs = (f"kubernetes-server=={version}", f"kubernetes-client=={version}", "etcd")
    return install(f"kubernetes-{version}", *specs)


def install(name: str, *specs: str) -> Path:
    """The folder that holds the programs."""
    require_extra()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kube-rebalancer"
    prefix = cache / name
    finished = prefix / ".installed"
    try:
        prefix.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                print(f"Downloading {name} from conda-forge into {cache} ...", file=sys.stderr)
                asyncio.run(_download(specs, prefix, cache))
                finished.touch()
    except Exception as error:  # py-rattler's errors share no base class.
        raise RebalancerError(f"cannot install {name}: {' '.join(str(error).split())}") from None
    return prefix / "bin"


async def _download(specs: tuple[str, ...], prefix: Path, cache: Path) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=cache / "index")
    platform = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, gateway=gateway, virtual_packages=platform)
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

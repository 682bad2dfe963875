"""What the fork server imports ahead of the commands. Nothing else should import this."""

import gc
import importlib
import os
import pkgutil

import typer

import kube_rebalancer.cli
from kube_rebalancer.cli.main import app

# As `main` does, before numpy is loaded. A process with threads is not safe to fork.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

for module in pkgutil.walk_packages(kube_rebalancer.cli.__path__, "kube_rebalancer.cli."):
    importlib.import_module(module.name)
for name in (
    "kube_rebalancer.operator.main",
    "kube_rebalancer.report.html",
    "kubernetes.client",
    "kubernetes.config",
    "pydantic.type_adapter",
    "yaml",
):
    importlib.import_module(name)

# Each command would build the same parser, and fill the same caches with its first plan.
_parser = typer.main.get_command(app)
typer.main.get_command = lambda _: _parser
offline, builders = map(importlib.import_module, ("tests.support.offline", "tests.support.builders"))
offline.plan_of(offline.expand(builders.piled()))
gc.freeze()

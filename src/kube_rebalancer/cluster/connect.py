"""Finds the cluster: flags, then KUBECONFIG, then the pod's service account, then ~/.kube/config."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.api import Api
from kube_rebalancer.model.errors import InputError, RebalancerError


def connect(clock: Clock, kubeconfig: str | None = None, context: str | None = None) -> Api:
    configuration, context = _load(kubeconfig, context)
    # By name, since someone may switch the kubeconfig to another context while we run.
    api = Api(configuration, clock, partial(load_configuration, kubeconfig, context))
    # Without patience: a cluster that is not there at all should be reported at once.
    api.server_version = api.impatient().get("/version").get("gitVersion", "")
    return api


def load_configuration(kubeconfig: str | None, context: str | None) -> Any:
    return _load(kubeconfig, context)[0]


def _load(kubeconfig: str | None, context: str | None) -> tuple[Any, str | None]:
    from kubernetes import client, config

    configuration = client.Configuration()
    files = kubeconfig or os.environ.get("KUBECONFIG")
    in_cluster = not (files or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    paths = [Path(each).expanduser() for each in (files or "~/.kube/config").split(os.pathsep) if each]
    if not in_cluster and not any(path.is_file() for path in paths):
        if files:
            raise InputError(f"the kubeconfig {files} does not exist")
        raise RebalancerError(
            "no cluster: there is no kubeconfig (use --kubeconfig, or try `plan --example`)"
        )
    try:
        if in_cluster:
            config.load_incluster_config(configuration)
        else:
            joined = os.pathsep.join(map(str, paths))
            context = context or config.list_kube_config_contexts(joined)[1]["name"]
            config.load_kube_config(joined, context, configuration, persist_config=False)
    except Exception as error:  # The loader lets through whatever a malformed file makes it raise.
        source = "the service account" if in_cluster else f"the kubeconfig {files or paths[0]}"
        # A YAML error quotes the line, which may hold a token.
        raise InputError(f"cannot use {source}: {str(error).splitlines()[0]}") from None
    return configuration, context

"""Finds the cluster: flags, then KUBECONFIG, then the pod's service account, then ~/.kube/config."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.auth.access import Access, impersonation_headers
from kube_rebalancer.cluster.auth.exec_plugin import Plugin
from kube_rebalancer.cluster.client.api import RETRY_SECONDS, Api
from kube_rebalancer.cluster.client.proxies import choose_proxy
from kube_rebalancer.cluster.client.retry import asked_wait, retrying
from kube_rebalancer.model.errors import InputError, RebalancerError


def connect(clock: Clock, kubeconfig: str | None = None, context: str | None = None) -> Api:
    access, context = _load(kubeconfig, context)
    # By name, since someone may switch the kubeconfig to another context while we run.
    api = Api(access, clock, partial(load_configuration, kubeconfig, context))
    # Patient only when asked to be: a cluster that is not there at all should be reported at once.
    version = retrying(clock, lambda error: asked_wait(error) > 0, RETRY_SECONDS)(
        api.impatient().get, "/version"
    )
    api.server_version = version.get("gitVersion", "")
    return api


def load_configuration(kubeconfig: str | None, context: str | None) -> Access:
    return _load(kubeconfig, context)[0]


def _load(kubeconfig: str | None, context: str | None) -> tuple[Access, str | None]:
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
        return (_from_service_account(), None) if in_cluster else _from_kubeconfig(paths, context)
    except Exception as error:  # The loader lets through whatever a malformed file makes it raise.
        source = "the service account" if in_cluster else f"the kubeconfig {files or paths[0]}"
        # A YAML error quotes the line, and the loader a whole entry. Either may hold a token.
        complaint = str(error).partition("\n")[0].partition("/{")[0]
        raise InputError(f"cannot use {source}: {complaint}") from None


def _from_service_account() -> Access:
    from kubernetes import client, config

    loaded = client.Configuration()
    config.load_incluster_config(loaded)
    return _access(loaded, None)


def _from_kubeconfig(paths: list[Path], context: str | None) -> tuple[Access, str]:
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

    merged = KubeConfigMerger(os.pathsep.join(map(str, paths)))
    # The loader would take the last file's, and so perhaps another cluster than kubectl.
    currents = (each.get("current-context") for each in merged.config_files.values())
    loader = KubeConfigLoader(
        merged.config, context or next(filter(None, currents), None), config_base_path=None
    )
    names = loader.current_context["context"]
    cluster = merged.config["clusters"].get_with_name(names["cluster"])["cluster"].value
    entry = merged.config["users"].get_with_name(names.get("user"), safe=True)
    user = entry["user"].value if entry else {}
    command = user.pop("exec", None)  # Or the loader would run it.
    loaded = Configuration()
    loader.load_and_set(loaded)
    if "auth-provider" not in user:  # No other token expires, and the hook takes a millisecond a request.
        loaded.refresh_api_key_hook = None

    access = replace(_access(loaded, cluster.get("proxy-url")), impersonation=impersonation_headers(user))
    if command and not any(map(user.get, ("token", "tokenFile", "auth-provider"))):
        folder = Path(entry.path).absolute().parent
        access = replace(access, plugin=Plugin.of(command, folder, cluster, access.ssl_ca_cert))
    repeats = len(dict(access.impersonation)) < len(access.impersonation)
    if repeats and access.proxy and not access.host.startswith("https"):  # urllib3 would join them into one.
        raise InputError("several groups or extras cannot be sent through a proxy to a server without TLS")
    return access, loader.current_context["name"]


def _access(loaded: Any, proxy_url: str | None) -> Access:
    return Access(
        host=loaded.host.rstrip("/"),
        proxy=choose_proxy(loaded.host, proxy_url),
        ssl_ca_cert=loaded.ssl_ca_cert,
        verify_ssl=loaded.verify_ssl,
        tls_server_name=loaded.tls_server_name,
        cert_file=loaded.cert_file,
        key_file=loaded.key_file,
        authorization=partial(loaded.get_api_key_with_prefix, "BearerToken"),
    )

"""Where a cluster is and who we are to it, as a kubeconfig or a service account says."""

from collections.abc import Callable
from dataclasses import dataclass, field

from kube_rebalancer.cluster.auth.exec_plugin import Plugin
from kube_rebalancer.cluster.client.proxies import Proxy


@dataclass(frozen=True, kw_only=True)
class Access:
    host: str
    proxy: Proxy | None = None
    ssl_ca_cert: str | None = None
    verify_ssl: bool = True
    tls_server_name: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    authorization: Callable[[], str | None] = field(default=lambda: None, repr=False)
    """The header's value. A call, since a service account's token is replaced on disk."""
    plugin: Plugin | None = field(default=None, repr=False)
    impersonation: tuple[tuple[str, str], ...] = ()
    """Headers, whose names may repeat."""

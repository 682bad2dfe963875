"""Where a cluster is and who we are to it, as a kubeconfig or a service account says."""

from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote

import msgspec

from kube_rebalancer.cluster.auth.exec_plugin import Plugin
from kube_rebalancer.cluster.client.proxies import Proxy
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError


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


class _Fields(msgspec.Struct):
    user: str | None = msgspec.field(name="as", default=None)
    uid: str | None = msgspec.field(name="as-uid", default=None)
    groups: list[str] | None = msgspec.field(name="as-groups", default=None)
    extra: dict[str, list[str]] | None = msgspec.field(name="as-user-extra", default=None)


def impersonation_headers(user: Json) -> tuple[tuple[str, str], ...]:
    fields = msgspec.convert(user, _Fields)
    headers = [("Impersonate-Uid", fields.uid)] if fields.uid else []
    headers += [("Impersonate-Group", group) for group in fields.groups or ()]
    for key, values in (fields.extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if not fields.user:
        if headers:
            raise InputError("as-uid, as-groups and as-user-extra need a user in `as`")
        return ()
    headers.insert(0, ("Impersonate-User", fields.user))
    # A blank name would arrive as none at all, and leave us with our own rights.
    if not (fields.user.strip() and all(value.isprintable() for _, value in headers)):
        raise InputError("a name to impersonate is blank or has a control character")
    return tuple(headers)

"""One credential, with all that a request needs to reach the cluster with it."""

import ssl
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from urllib3.util import create_urllib3_context

from kube_rebalancer.cluster.auth.access import Access
from kube_rebalancer.cluster.auth.exec_plugin import Credential
from kube_rebalancer.model.errors import InputError

_CONNECTIONS = 32


@dataclass(frozen=True, eq=False)
class Login:
    access: Access
    credential: Credential
    """The plugin's. Empty if there is none, or until it has been run."""
    tls: ssl.SSLContext
    client: Any
    """A client certificate belongs to its connections, so each has a client of its own."""
    stamps: list[int]

    @classmethod
    def of(cls, access: Access, credential: Credential) -> Self:
        stamps = _stamps(access)
        tls = tls_context(access, credential)
        return cls(access, credential, tls, _client(access, tls), stamps)

    def renewed(self, access: Access, credential: Credential) -> Self:
        """Keeps the open connections if only the token is new."""
        same_certificate = credential.client_certificate_data == self.credential.client_certificate_data
        if access is self.access and same_certificate:
            return replace(self, credential=credential)
        return self.of(access, credential)

    @property
    def outdated(self) -> bool:
        """Whether a certificate has been replaced on disk."""
        return self.stamps != _stamps(self.access)

    def headers(self) -> list[tuple[str, str]]:
        token = self.credential.token
        value = f"Bearer {token}" if token else self.access.authorization()
        # A token's file usually ends in a newline.
        return [*([("Authorization", value.strip())] if value else ()), *self.access.impersonation]


def _stamps(access: Access) -> list[int]:
    stamps = []
    for name in filter(None, (access.ssl_ca_cert, access.cert_file, access.key_file)):
        with suppress(OSError):
            stamps.append(Path(name).stat().st_mtime_ns)
    return stamps


def _client(access: Access, tls: ssl.SSLContext) -> Any:
    # Imported here, since it takes half a second that offline commands should not pay.
    from kubernetes.client import ApiClient, Configuration

    configuration = Configuration(host=access.host)
    configuration.retries = False
    configuration.connection_pool_maxsize = _CONNECTIONS
    configuration.verify_ssl = access.verify_ssl
    configuration.tls_server_name = access.tls_server_name
    configuration.proxy, configuration.proxy_headers = access.proxy or (None, None)
    configuration.no_proxy = ""
    configuration.proxy_ssl_context = tls
    client = ApiClient(configuration)
    # It has no setting for the server's context.
    client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
    return client


def tls_context(access: Access, credential: Credential) -> ssl.SSLContext:
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if access.verify_ssl else ssl.CERT_NONE)
    # On from Python 3.13. It refuses certificates without key identifiers, which kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    try:
        if access.ssl_ca_cert:
            context.load_verify_locations(access.ssl_ca_cert)
        elif access.verify_ssl and (access.host.startswith("https") or access.proxy):
            context.load_default_certs()
    except OSError as error:
        raise InputError(f"cannot use the cluster's certificate authority: {error}") from None
    try:
        _identify(context, access, credential)
    except OSError as error:
        raise InputError(f"cannot use the client certificate: {error}") from None
    return context


def _identify(context: ssl.SSLContext, access: Access, credential: Credential) -> None:
    # With no password at all, OpenSSL would prompt for one.
    if credential.client_certificate_data:
        with TemporaryDirectory() as folder:  # The ssl module reads only files.
            pair = Path(folder, "client.pem")
            pair.write_text(f"{credential.client_certificate_data}\n{credential.client_key_data}")
            context.load_cert_chain(pair, password="")
    elif access.cert_file:
        context.load_cert_chain(access.cert_file, access.key_file, password="")

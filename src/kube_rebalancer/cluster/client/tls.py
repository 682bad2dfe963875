"""The one TLS context for the client and for kopf."""

import ssl
from pathlib import Path
from tempfile import TemporaryDirectory

from urllib3.util import create_urllib3_context

from kube_rebalancer.cluster.auth.access import Access
from kube_rebalancer.cluster.auth.exec_plugin import Credential
from kube_rebalancer.model.errors import InputError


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

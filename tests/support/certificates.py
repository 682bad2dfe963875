"""Certificates without key identifiers, as older clusters have. trustme always adds them."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, path):
        self.path, self._key = path, ec.generate_private_key(ec.SECP256R1())
        path.write_text(self._sign("authority", self._key, x509.BasicConstraints(ca=True, path_length=None)))

    def issue(self, name):
        """A certificate and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        text = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return self._sign(name, key, x509.SubjectAlternativeName([x509.DNSName(name)])), text.decode()

    def serving(self, name):
        """A server's context, which takes a client's certificate from the same authority."""
        pair = self.path.with_suffix(".server")
        pair.write_text("".join(self.issue(name)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pair)
        context.load_verify_locations(self.path)
        context.verify_mode = ssl.CERT_OPTIONAL
        return context

    def _sign(self, name, key, extension):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        signed = builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        return signed.public_bytes(_PEM).decode()

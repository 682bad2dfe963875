"""When the certificates of a bundle are valid. The ssl module tells that only of authorities."""

import base64
import re
import ssl
from datetime import UTC, datetime

_PEM = re.compile(r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----")
_VERSION_TAG, _UTC_TIME_TAG = 0xA0, 0x17


def validities(bundle: str) -> list[tuple[datetime, datetime]]:
    """The start and end of each certificate in a caBundle. None at all, if any of them is damaged."""
    try:
        text = base64.b64decode(bundle).decode(errors="replace")
        return [_validity(ssl.PEM_cert_to_DER_cert(each)) for each in _PEM.findall(text)]
    except (ValueError, IndexError):
        return []


def _validity(der: bytes) -> tuple[datetime, datetime]:
    """By RFC 5280, 4.1: it follows the serial number, the algorithm and the issuer."""
    certificate = _elements(der)[0][1]
    signed = _elements(certificate)[0][1]
    fields = [content for tag, content in _elements(signed) if tag != _VERSION_TAG]
    start, end = (_instant(*each) for each in _elements(fields[3]))
    return start, end


def _elements(der: bytes) -> list[tuple[int, bytes]]:
    found = []
    while der:
        start, length = 2, der[1]
        if length >= 0x80:
            start += length - 0x80
            length = int.from_bytes(der[2:start])
        found.append((der[0], der[start : start + length]))
        der = der[start + length :]
    return found


def _instant(tag: int, content: bytes) -> datetime:
    text = content.decode()
    if tag == _UTC_TIME_TAG:
        text = ("19" if text >= "50" else "20") + text
    return datetime.strptime(text, "%Y%m%d%H%M%SZ").replace(tzinfo=UTC)

"""Which versions of Kubernetes this release has met."""

import re

NEWEST_TESTED = (1, 34)


def newer_than_tested(server_version: str) -> str | None:
    """A warning, as a sentence. There is none for a version that cannot be read."""
    found = re.match(r"v?([0-9]{1,3})\.([0-9]{1,3})", server_version)
    if not found or (int(found[1]), int(found[2])) <= NEWEST_TESTED:
        return None
    major, minor = NEWEST_TESTED
    return (
        f"Kubernetes {found[1]}.{found[2]} is newer than {major}.{minor}, the newest that this release was "
        "tested with, so its scheduler may place pods otherwise than predicted."
    )

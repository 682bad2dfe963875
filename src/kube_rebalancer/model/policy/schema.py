"""What the CRD says of a field beyond what msgspec checks. deploy/crd.py generates it from the types."""

from typing import Any

from msgspec import Meta


def in_crd(**schema: Any) -> Meta:
    return Meta(extra_json_schema=schema)


def cel(rule: str, message: str) -> Meta:
    """For the API server. The same check is made here by the type's parser or `__post_init__`."""
    return Meta(extra_json_schema={"x-kubernetes-validations": [{"rule": rule, "message": message}]})

"""Bases of the JSON that we publish. Fields may be added, but never renamed or removed."""

from typing import Any

import msgspec

from kube_rebalancer.model.names import API_VERSION


class Record(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Document(Record):
    """A top-level result. Its class name is its `kind`."""

    def to_builtins(self) -> dict[str, Any]:
        return {"apiVersion": API_VERSION, "kind": type(self).__name__, **msgspec.to_builtins(self)}

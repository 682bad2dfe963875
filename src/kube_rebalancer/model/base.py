"""What every typed Kubernetes object shares."""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from kube_rebalancer.model.names import API_VERSION, KEPT_ANNOTATIONS

Json = dict[str, Any]
Labels = dict[str, str]
Instant = Annotated[datetime, msgspec.Meta(tz=True)]
Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Part(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """A piece of an API object. It declares only what planning reads, and is not changed once read."""


class OwnerReference(Part):
    kind: str
    name: str
    uid: str = ""
    api_version: str = ""
    controller: bool = False

    def __post_init__(self) -> None:
        # Files written by hand have no UIDs.
        self.uid = self.uid or self._made_up_uid

    @property
    def _made_up_uid(self) -> str:
        return f"{self.kind}/{self.name}"

    def may_name(self, uid: str) -> bool:
        return not uid or self.uid in (uid, self._made_up_uid)


class Metadata(Part):
    name: str
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    labels: Labels = {}
    annotations: Labels = {}
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: Instant | None = None
    deletion_timestamp: Instant | None = None

    def __post_init__(self) -> None:
        if self.annotations:
            self.annotations = {k: v for k, v in self.annotations.items() if k in KEPT_ANNOTATIONS}

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Condition(Part):
    type: str
    status: str = ""
    reason: str = ""


class ApiObject(Part):
    metadata: Metadata

    @property
    def key(self) -> tuple[str, str]:
        return self.metadata.namespace, self.metadata.name


def fingerprint(*parts: Any) -> bytes:
    """Equal for equal content, so that objects holding dicts can key a cache."""
    return msgspec.msgpack.encode(parts)


def in_crd(**schema: Any) -> Meta:
    return Meta(extra_json_schema=schema)


def cel(rule: str, message: str) -> Meta:
    """For the API server. The same check is made here by the type's parser or `__post_init__`."""
    return Meta(extra_json_schema={"x-kubernetes-validations": [{"rule": rule, "message": message}]})


class Record(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class Document(Record):
    """A top-level result. Its class name is its `kind`."""

    def to_builtins(self) -> dict[str, Any]:
        return {"apiVersion": API_VERSION, "kind": type(self).__name__, **msgspec.to_builtins(self)}

    def to_fields(self) -> dict[str, Any]:
        """The same for an encoder, but with nothing copied, since a plan can be large."""
        stated = ((each, getattr(self, each.name)) for each in msgspec.structs.fields(self))
        fields = {e.encode_name: value for e, value in stated if e.required or value != _default_of(e)}
        return {"apiVersion": API_VERSION, "kind": type(self).__name__, **fields}


def _default_of(field: msgspec.structs.FieldInfo) -> object:
    return field.default_factory() if callable(field.default_factory) else field.default

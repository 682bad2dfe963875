"""Writes the CRD, whose schema comes from the model's types. Run by `make manifests`.

msgspec's own JSON Schema has references and `anyOf`, which a CRD may not, so this walks its type
information instead.
"""

import ast
import inspect
from datetime import timedelta
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect as types

from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Policy, PolicySpec
from kube_rebalancer.model.policy.status import PolicyStatus
from kube_rebalancer.model.values.duration import format_duration

PATH = Path(__file__).parent.parent / "config" / "crd" / f"{kinds.POLICY.plural}.yaml"

_HEADER = "# Generated from kube_rebalancer.model by `make manifests`. Change the model, not this file.\n"
_COLUMNS = [
    ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
    ("Imbalance", "number", ".status.imbalance"),
    ("Balance", "string", '.status.conditions[?(@.type=="Balanced")].reason'),
    ("Progress", "string", '.status.conditions[?(@.type=="Progressing")].reason'),
    ("Planned", "integer", ".status.plan.moveCount"),
    ("Moved", "integer", ".status.lastRun.counts.moved"),
    ("Last Run", "date", ".status.lastRun.endTime"),
    ("Age", "date", ".metadata.creationTimestamp"),
    ("After", "number", ".status.plan.imbalance.after"),
    ("Advice", "string", ".status.plan.advice[0].summary"),
]
_WIDE_COLUMNS = [
    ("Confirmed", "date", ".status.confirmedAt"),
    ("Plan", "string", ".status.plan.id"),
    ("Verdict", "string", '.status.conditions[?(@.type=="Balanced")].message'),
]


def schema_of(kind: types.Type) -> Json:
    match kind:
        case types.Metadata(type=inner, extra_json_schema=extra):
            return {**({} if isinstance(inner, types.CustomType) else schema_of(inner)), **(extra or {})}
        case types.UnionType(types=(inner, types.NoneType())):
            return schema_of(inner)
        case types.BoolType():
            return {"type": "boolean"}
        case types.IntType(ge=None, le=None, gt=None, lt=None, multiple_of=None):
            return {"type": "integer", "format": "int64"}
        case types.IntType(gt=None, lt=None, multiple_of=None):
            return _stated(type="integer", minimum=kind.ge, maximum=kind.le)
        case types.FloatType(gt=None, lt=None, multiple_of=None):
            return _stated(type="number", minimum=kind.ge, maximum=kind.le)
        case types.StrType():
            pattern = kind.pattern and kind.pattern.replace(r"\Z", "$")  # Go's $ is Python's \Z.
            return _stated(
                type="string", minLength=kind.min_length, maxLength=kind.max_length, pattern=pattern
            )
        case types.DateTimeType():
            return {"type": "string", "format": "date-time"}
        case types.EnumType():
            return {"type": "string", "enum": [each.value for each in kind.cls]}
        case types.LiteralType():
            return {"type": "string", "enum": list(kind.values)}
        case types.VarTupleType() | types.ListType():
            items = schema_of(kind.item_type)
            return _stated(type="array", minItems=kind.min_length, maxItems=kind.max_length, items=items)
        case types.DictType(value_type=types.AnyType()):
            return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        case types.DictType():
            return {"type": "object", "additionalProperties": schema_of(kind.value_type)}
        case types.StructType():
            required = [each.encode_name for each in kind.fields if each.required]
            descriptions = _field_docstrings(kind.cls)
            properties = {each.encode_name: _field(each, descriptions.get(each.name)) for each in kind.fields}
            return _stated(type="object", required=required or None, properties=properties)
    raise TypeError(f"there is no CRD schema for {kind}")


def _field(field: types.Field, description: str | None) -> Json:
    schema = schema_of(field.type)
    # The API server fills in the defaults of a section only if the section is there.
    nested = any("default" in each for each in schema.get("properties", {}).values())
    default = {} if nested and field.default_factory is not msgspec.NODEFAULT else _plain(field.default)
    return _stated(description=description, **schema, default=default)


def _plain(default: Any) -> Any:
    """None if there is nothing to fill in."""
    match default:
        case msgspec.NODEFAULT | ():
            return None
        case tuple():
            return [_plain(each) for each in default]
        case timedelta():
            return format_duration(default)
        case Enum():
            return default.value
    return default


def _stated(**schema: Any) -> Json:
    return {key: value for key, value in schema.items() if value is not None}


def _field_docstrings(struct: type) -> dict[str, str]:
    found = {}
    for statement, following in pairwise(ast.parse(inspect.getsource(struct)).body[0].body):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = " ".join(text.split())
    return found


def definition() -> Json:
    properties = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        "spec": {"description": PolicySpec.__doc__, **schema_of(types.type_info(PolicySpec)), "default": {}},
        "status": schema_of(types.type_info(PolicyStatus)),
    }
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            _stated(name=name, type=kind, priority=priority, jsonPath=path)
            for columns, priority in ((_COLUMNS, None), (_WIDE_COLUMNS, 1))
            for name, kind, path in columns
        ],
        "schema": {
            "openAPIV3Schema": {"description": Policy.__doc__, "type": "object", "properties": properties}
        },
    }
    policy = kinds.POLICY
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{policy.plural}.{policy.group}"},
        "spec": {
            "group": policy.group,
            "scope": "Cluster",
            "names": {
                "kind": policy.name,
                "listKind": f"{policy.name}List",
                "plural": policy.plural,
                "singular": policy.name.lower(),
                "shortNames": ["rbp"],
            },
            "versions": [version],
        },
    }


def generated() -> str:
    # A copy through JSON shares no parts, so that the YAML has no anchors.
    document = msgspec.json.decode(msgspec.json.encode(definition()))
    return _HEADER + yaml.safe_dump(document, sort_keys=False, width=200)


if __name__ == "__main__":
    PATH.write_text(generated())

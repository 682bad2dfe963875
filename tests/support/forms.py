"""The ways in which a list of objects ends up in a file."""

import codecs
import gzip
import json

import yaml

from tests.support.builders import resource

_UNUSED = [
    resource("v1", "ConfigMap", "settings", "default", data={"on": "x"}),
    resource("serving.knative.dev/v1", "Service", "lookalike", "default", spec={"selector": 1}),
    resource("example.com/v1", "AllowList", "odd", items=["a", "b"]),
]


def _listed(objects):
    return {"apiVersion": "v1", "items": objects, "kind": "List"}


def _json(objects):
    return json.dumps(_listed(objects), indent=4) + "\n"


def _yaml(objects):
    return yaml.dump(_listed(objects), Dumper=yaml.CSafeDumper)


def _crlf(text):
    return text.replace("\n", "\r\n")


def _raw_lists(objects):
    """As the API serves them: one list for each kind, whose items do not say what they are."""
    for version, kind in dict.fromkeys((each["apiVersion"], each["kind"]) for each in objects):
        items = [
            {key: each[key] for key in each.keys() - {"apiVersion", "kind"}}
            for each in objects
            if each["kind"] == kind
        ]
        yield json.dumps({"kind": f"{kind}List", "apiVersion": version, "items": items})


FORMS = {
    "json": lambda objects: _json(objects).encode(),
    "yaml": lambda objects: _yaml(objects).encode(),
    "yaml documents": lambda objects: (
        "# saved\n---\n" + yaml.dump_all([*objects, None], Dumper=yaml.CSafeDumper)
    ).encode(),
    "json appended": lambda objects: (_json(objects[:1]) + _json(objects[1:])).encode(),
    "yaml appended": lambda objects: (_yaml(objects[:1]) + _yaml(objects[1:])).encode(),
    "json lines": lambda objects: "\n".join(map(json.dumps, objects)).encode(),
    "json array": lambda objects: json.dumps(objects, indent=1).encode(),
    "raw lists": lambda objects: "\n".join(_raw_lists(objects)).encode(),
    "gzip": lambda objects: gzip.compress(_yaml(objects).encode()),
    "crlf": lambda objects: _crlf(_yaml(objects)).encode(),
    "bom": lambda objects: _json(objects).encode("utf-8-sig"),
    "powershell json": lambda objects: codecs.BOM_UTF16_LE + _crlf(_json(objects)).encode("utf-16-le"),
    "powershell yaml": lambda objects: codecs.BOM_UTF16_LE + _crlf(_yaml(objects)).encode("utf-16-le"),
    "utf-16 big-endian": lambda objects: _json(objects).encode("utf-16-be"),
    "utf-16 without a mark": lambda objects: _yaml(objects).encode("utf-16-le"),
    "utf-32": lambda objects: _yaml(objects).encode("utf-32"),
    "utf-32 without a mark": lambda objects: _json(objects).encode("utf-32-be"),
    "marks appended": lambda objects: (
        _json(objects[:1]).encode("utf-16") + _json(objects[1:]).encode("utf-16")
    ),
    "gzip appended": lambda objects: b"".join(
        gzip.compress(_yaml(part).encode("utf-8-sig")) for part in (objects[:1], objects[1:])
    ),
    "unused kinds": lambda objects: _json([*_UNUSED, *objects]).encode(),
}

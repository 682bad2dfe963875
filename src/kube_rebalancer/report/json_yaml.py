"""JSON and YAML."""

import re
from typing import Any

import msgspec

# JSON lets these through unescaped, but a terminal obeys them: C1 controls and direction overrides.
_UNSAFE = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")


def to_json(document: Any, *, indent: int = 2) -> bytes:
    data = msgspec.json.encode(document)
    if not data.isascii() or b"\x7f" in data:
        data = _UNSAFE.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), data)
    if indent:
        data = msgspec.json.format(data, indent=indent)
    return data + b"\n"


def to_yaml(document: Any) -> bytes:
    import yaml

    class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
        pass

    def represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
        # PyYAML leaves `1e3` and `y` bare, which other readers take for a number and a boolean.
        ambiguous = re.fullmatch(r"[-+.0-9][-+.0-9eEo_]*|[yYnN]", text)
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="'" if ambiguous else None)

    Dumper.add_representer(str, represent_text)
    plain = msgspec.json.decode(msgspec.json.encode(document))
    return yaml.dump(plain, Dumper=Dumper, sort_keys=False, width=1000).encode()

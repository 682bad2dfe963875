"""YAML as kubectl reads it, with limits on nesting and aliases."""

import re
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import yaml

from kube_rebalancer.model.errors import InputError, quoted

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

MOST_DEPTH = 100
MOST_ALIASED_VALUES = 1_000_000
_TAG = "tag:yaml.org,2002:"


class _Loader(SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be plain text", problem_mark=key.start_mark)
            if key.value in seen and key.tag != f"{_TAG}merge":
                raise yaml.MarkedYAMLError(
                    problem=f"{quoted(key.value)} is given twice", problem_mark=key.start_mark
                )
            seen.add(key.value)
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value}

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        """YAML 1.1 reads `22:00` as a number in base 60. kubectl does not, and nobody means it."""
        if ":" in node.value:
            return node.value
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


for _name in ("int", "float"):
    _Loader.add_constructor(_TAG + _name, _Loader.construct_number)
for _name in ("timestamp", "value", "binary"):
    _Loader.add_constructor(_TAG + _name, _Loader.construct_yaml_str)  # type: ignore[type-var]


def load_yaml(data: bytes, name: str) -> list[Any]:
    # `cat` leaves the byte-order marks of later files in the middle.
    data = re.sub(rb"(?m)^\xef\xbb\xbf", b"", data)
    if b"\n---" not in data and data.count(b"\nitems:") > 1:  # `kubectl get -o yaml >> file`, twice.
        data = re.sub(rb"(?<=\n)(?=apiVersion: v1\r?\nitems:)", b"---\n", data)
    try:
        _check_limits(data)
        return list(yaml.load_all(data, _Loader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: not valid YAML: {error.problem}") from None
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        KeyError,
        IndexError,
    ) as error:  # Explicit tags raise these.
        raise InputError(f"{name}: not valid YAML: {' '.join(str(error).split())[:200]}") from None


def line_of(data: bytes, path: list[str]) -> int | None:
    """The line of the deepest key of `path` that is found, in a file of one document."""
    try:
        node, line = yaml.compose(data, _Loader), None
    except yaml.YAMLError:
        return None
    for step in path:
        if isinstance(node, yaml.SequenceNode) and step.isdigit() and int(step) < len(node.value):
            node = node.value[int(step)]
            line = node.start_mark.line + 1
        elif isinstance(node, yaml.MappingNode) and (found := [e for e in node.value if e[0].value == step]):
            line, node = found[0][0].start_mark.line + 1, found[0][1]
    return line


def _check_limits(data: bytes) -> None:
    """Works on events, before anything is built: a few lines of aliases can stand for gigabytes."""
    values = aliased = 0
    open_collections: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(data, _Loader):
        problem = None
        if isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // 100
            values += size
            sizes[event.anchor] = size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            sizes.pop(event.anchor, None)
            values += 1
            problem = (
                f"nested more than {MOST_DEPTH} levels deep" if len(open_collections) > MOST_DEPTH else None
            )
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 0)
            values, aliased = values + size, aliased + size
            if not size:
                problem = f"the alias {quoted(event.anchor)} is undefined, or contains itself"
            elif aliased > MOST_ALIASED_VALUES:
                problem = f"aliases expand to more than {MOST_ALIASED_VALUES:,} values"
        if problem:
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]

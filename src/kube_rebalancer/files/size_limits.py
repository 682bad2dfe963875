"""How large each kind of file may be, once it is decompressed and in UTF-8."""

from typing import NamedTuple

from kube_rebalancer.model.errors import InputError


class SizeLimit(NamedTuple):
    size: int
    complaint: str

    def check(self, size: int, name: str) -> None:
        if size > self.size:
            raise self.exceeded(name)

    def exceeded(self, name: str) -> InputError:
        return InputError(f"{name}: {self.complaint}")


POLICY_LIMIT = SizeLimit(16 * 2**20, "a policy file may have at most 16 MiB")
PLAN_LIMIT = SizeLimit(256 * 2**20, "a plan may have at most 256 MiB")
YAML_LIMIT = SizeLimit(256 * 2**20, "YAML over 256 MiB is not read; save it with -o json")
JSON_LIMIT = SizeLimit(2 * 2**30, "larger than the limit of 2 GiB")

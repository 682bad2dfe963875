"""Kubernetes quantities, in exact integer arithmetic."""

import re
from collections.abc import Mapping
from functools import lru_cache

from kube_rebalancer.model.errors import InputError, quoted

Quantity = str | int | float
ResourceList = dict[str, Quantity]
Amounts = dict[str, int]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"

_SYNTAX = re.compile(
    r"([+-]?)([0-9]{0,40})(?:\.([0-9]{0,40}))?(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?[0-9]{1,3}))?"
)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_LARGEST_MILLI = (2**63 - 1) * 1000


@lru_cache(maxsize=8192, typed=True)
def parse_milli(quantity: Quantity) -> int:
    """Thousandths of a unit, rounded away from zero as the API server does."""
    found = _SYNTAX.fullmatch(str(quantity).strip())
    if not found or not (found[2] or found[3]):
        raise InputError(f"{quoted(quantity)} is not a quantity such as 250m, 2 or 512Mi")
    sign, whole, fraction, binary, decimal, exponent = found.groups("")
    digits = int(whole + fraction) << _BINARY.get(binary, 0)
    power = 3 - len(fraction) + _DECIMAL.get(decimal, 0) + int(exponent or 0)
    size: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    size = min(size, _LARGEST_MILLI)
    return -size if sign == "-" else size


def millis(resources: Mapping[str, Quantity]) -> Amounts:
    return {name: parse_milli(quantity) for name, quantity in resources.items()}


def to_units(milli: Mapping[str, int]) -> Amounts:
    """The scheduler's units: millicores for CPU, and whole units, rounded up, for the rest."""
    return {name: value if name == CPU else -(-value // 1000) for name, value in milli.items()}


def amounts(resources: Mapping[str, Quantity]) -> Amounts:
    return to_units(millis(resources))


def check_resources(*lists: Mapping[str, Quantity]) -> None:
    for resources in lists:
        for name, quantity in resources.items():
            if parse_milli(quantity) < 0:
                raise InputError(f"{quoted(name)} is negative: {quoted(quantity)}")


def is_extended(resource: str) -> bool:
    """Whether a device plugin, rather than Kubernetes itself, defines the resource."""
    return "/" in resource and "kubernetes.io/" not in resource


def format_amount(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, shift in reversed(_BINARY.items()):
            if abs(amount) >= 1 << shift:
                if amount % (1 << shift) == 0:
                    return f"{amount >> shift}{suffix}"
                if abs(amount) >= 10 << shift:
                    return f"{amount / (1 << shift):.1f}{suffix}"
    return str(amount)

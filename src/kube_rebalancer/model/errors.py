"""Failures that a user can act on. Each is shown as one line, with no traceback."""


class RebalancerError(Exception):
    exit_code = 1


class InputError(RebalancerError, ValueError):
    """A file, a flag or a policy is wrong. As a ValueError, msgspec adds the place to it."""

    exit_code = 2


def quoted(value: object) -> str:
    """A value as it may appear in a message: escaped, and cut if it is long."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."

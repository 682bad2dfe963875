"""Gives a snapshot's memory back to the system: the operator is idle nearly all the time."""

import ctypes
import gc
from contextlib import suppress


def return_free_memory() -> None:
    gc.collect()
    with suppress(OSError, AttributeError):  # Only glibc has it, and only glibc needs it.
        ctypes.CDLL(None).malloc_trim(0)

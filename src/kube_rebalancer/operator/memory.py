"""Gives a snapshot's memory back to the system: the operator is idle nearly all the time."""

import ctypes
import gc
import os
import sys
from contextlib import suppress

# Python's own allocator frees only whole mebibytes, and glibc keeps a heap for each thread.
_ALLOCATOR = {"PYTHONMALLOC": "malloc", "MALLOC_ARENA_MAX": "1"}


def choose_allocator() -> None:
    """Starts this process over if need be, since the choice is read only at start-up."""
    if sys.platform == "linux" and "PYTHONMALLOC" not in os.environ:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**_ALLOCATOR, **os.environ})


def return_free_memory() -> None:
    gc.collect()
    with suppress(OSError, AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)

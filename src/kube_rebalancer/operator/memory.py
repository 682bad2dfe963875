"""Gives a snapshot's memory back to the system: the operator is idle nearly all the time."""

import ctypes
import gc
import os
import sys
from contextlib import suppress

# Python's own allocator frees only whole mebibytes, and glibc keeps a heap for each thread.
_ALLOCATOR = {"PYTHONMALLOC": "malloc", "MALLOC_ARENA_MAX": "1"}
_TURN_SECONDS = 0.0005
_NEVER = 2**30


def choose_allocator() -> None:
    """Starts this process over if need be, since the choice is read only at start-up."""
    if sys.platform == "linux" and "PYTHONMALLOC" not in os.environ:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**_ALLOCATOR, **os.environ})


def keep_pauses_short() -> None:
    """For a process that answers webhooks while it plans."""
    # An answer takes many turns at the interpreter, and by default each waits 5 ms for a thread that plans.
    sys.setswitchinterval(_TURN_SECONDS)
    # A full collection stops every thread while it walks all pods, so it is left until a plan is made.
    gc.set_threshold(*gc.get_threshold()[:2], _NEVER)


def release_gradually(stack: list[object]) -> None:
    """Empties the list, freeing one object at a time. All at once, that would stop every thread meanwhile."""
    item = object()
    alone = sys.getrefcount(item)
    while stack:
        item = stack.pop()
        if sys.getrefcount(item) == alone:
            stack += gc.get_referents(item)


def return_free_memory() -> None:
    gc.collect()
    with suppress(OSError, AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)

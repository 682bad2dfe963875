"""How many cases a property is tried on. `make large` tries three times as many as `make test`."""

import os


def cases(quick):
    return quick * int(os.environ.get("SEED_FACTOR", "1"))

"""Counts the work of planning. Unlike time, it is the same on every machine."""

import math


class OutOfWork(Exception):
    """The search has done as much as it was allowed."""


class WorkMeter:
    """The unit is what it takes to judge one move."""

    def __init__(self, limit: float = math.inf) -> None:
        self.limit = limit
        self.spent = 0.0

    def charge(self, work: float) -> None:
        self.spent += work
        if self.spent > self.limit:
            raise OutOfWork

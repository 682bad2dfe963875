"""A small cluster in memory, on a clock that makes waiting take no time. For the executor's rules."""

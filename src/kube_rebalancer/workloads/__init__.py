"""The kinds of workload whose pods can be moved: one class each, and the list in `catalog`.

They lie below planning, since watches, permissions, moves and the scheduler's model follow from them too.
"""

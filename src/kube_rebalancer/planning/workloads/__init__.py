"""The kinds of workload whose pods can be moved, and the ways of moving that each permits."""

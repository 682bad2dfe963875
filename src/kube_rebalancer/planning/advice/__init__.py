"""Finds the changes of policy that would let a plan do more."""

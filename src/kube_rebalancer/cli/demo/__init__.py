"""The `demo` command, and the shop that it shares with `plan --example`."""

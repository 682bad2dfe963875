"""The command line. Commands import lazily, so that `--help` is quick."""

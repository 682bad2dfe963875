"""Measurements on the sandbox. They are not tests: nothing here fails for being slow."""

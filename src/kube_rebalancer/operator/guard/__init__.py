"""Guards other people's drains: holds their evictions, and surges the pods instead."""

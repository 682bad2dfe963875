"""Each policy's life in the operator: when it previews and runs, and its status."""

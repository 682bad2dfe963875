"""The sudden loss of a node or a zone."""

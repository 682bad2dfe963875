"""Tables, JSON, YAML and HTML."""

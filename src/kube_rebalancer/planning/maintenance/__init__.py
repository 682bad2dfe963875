"""The plan for maintaining many nodes, wave by wave."""

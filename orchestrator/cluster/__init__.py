"""Ray: one agent a node, and the loop that keeps their GPUs busy."""

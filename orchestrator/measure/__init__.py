"""Cache state, timing and counting. They know operations, and no kind of workload."""

# STARTER at two block sizes, from inside L2 to well past it.
grid:
  workload: [STARTER]
  block: [64, 256]
  footprint: [1MiB..512MiB]
  cache_control: [none]  # Warm caches. `all` flushes them before each launch.

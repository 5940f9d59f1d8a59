# STARTER in two types, from inside L2 to well past it.
grid:
  workload: [STARTER]
  n: [262144, 1048576, 4194304, 16777216, 67108864]
  dtype: [float32, bfloat16]
  cache_control: [none]  # Warm caches. `all` flushes them before each call.

kind: ray
address: null  # HOST:PORT of the head, or `auto` on one of its nodes. RAY_ADDRESS by default.
node_timeout_s: 20

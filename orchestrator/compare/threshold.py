"""The smallest change that `compare` reports by default. On its own, so that `--help` need not import pandas."""

DEFAULT_THRESHOLD_PCT = 3.0

uri: null  # MLFLOW_TRACKING_URI, or else SQLite under output_dir.
experiment: cachesweep

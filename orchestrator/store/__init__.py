"""The sweep folder and its MLflow mirror."""

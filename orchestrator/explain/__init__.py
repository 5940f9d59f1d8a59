"""Profiler files and metric names: reading them, and saying what they mean."""

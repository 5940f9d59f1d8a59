"""Differences beyond noise: between two sweeps, and between like GPUs in one."""

"""Readers for ncu and nvprof output and for topology matrices."""

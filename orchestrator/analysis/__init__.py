"""Checks, findings, cache levels and comparison. Pure."""

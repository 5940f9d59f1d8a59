"""Frozen types that round-trip through JSON, and the names that every layer shares."""

"""Turns a sweep and its nodes into batches and skips. Pure."""

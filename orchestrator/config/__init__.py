"""Composes the Hydra config once, validates it and gives a Sweep."""

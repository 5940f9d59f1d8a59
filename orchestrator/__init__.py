"""The inside of cachesweep. Programs use the `cachesweep` package."""

__version__ = "0.6.0"

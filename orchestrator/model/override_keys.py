"""What an override sets, read without Hydra."""


def key_of(override: str) -> str:
    """The config key of an override: `grid.load` for `+grid.load=cg`."""
    return override.lstrip("+").partition("=")[0]


def axis_of(override: str) -> str:
    """The axis that an override sets: `load` for `grid.load=cg`. Outside the grid, its whole key."""
    return key_of(override).removeprefix("grid.")

"""Kernels' names as people read them."""

import ctypes
import re
from functools import cache

from orchestrator.model.text import without_parameters

_NOISE = re.compile(r"^void |\(anonymous namespace\)::|\b(?:at|native|c10|std|detail|impl|cutlass|thrust|cub)::")


@cache
def kernel_name(symbol: str) -> str:
    """A symbol demangled, without its parameters and the namespaces of common libraries."""
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    demangle.restype = ctypes.c_char_p
    signature = _NOISE.sub("", (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode())
    return without_parameters(signature)

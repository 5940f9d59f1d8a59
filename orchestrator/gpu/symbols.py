"""Kernels' names as people read them."""

import ctypes
import re
from functools import cache

_NOISE = re.compile(r"^void |\(anonymous namespace\)::|\b(?:at|native|c10|std|detail|impl|cutlass|thrust|cub)::")


@cache
def kernel_name(symbol: str) -> str:
    """A symbol demangled, without its parameters and the namespaces of common libraries."""
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    demangle.restype = ctypes.c_char_p
    signature = _NOISE.sub("", (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode())
    depth = 0
    for at in range(len(signature) - 1, -1, -1) if signature.endswith(")") else ():
        if not (depth := depth + {")": 1, "(": -1}.get(signature[at], 0)):
            return signature[:at]
    return signature

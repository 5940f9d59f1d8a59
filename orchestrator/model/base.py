"""The base of every stored type."""

import hashlib
import json
from typing import Literal

from pydantic import BaseModel, ConfigDict

Scalar = bool | int | float | str
Aperture = Literal["device", "sysmem", "peer"]
CacheControl = Literal["all", "none"]
HostNuma = Literal["near", "far"]
ProfilerName = Literal["auto", "cupti", "ncu", "ncu_kernel_replay", "none"]
Source = Literal["measured", "recorded", "declared"]


class Frozen(BaseModel):
    """An immutable pydantic model that refuses unknown keys."""

    # Deferred, so that a process pays only for the types that it validates.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def digest(*parts: object) -> str:
    """Twelve hex digits that identify some JSON values, the same in every process."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]

"""Where the shipped configs and kernels are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds them inside the package, and a checkout beside it.
_DATA = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = _DATA / "conf"
WORKLOADS = _DATA / "workloads"
RECORDING = _PACKAGE / "worker" / "h100_recording.json.xz"

"""Where the shipped configs and kernels are, and where work is cached."""

import contextlib
import os
import tempfile
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds them inside the package, and a checkout beside it.
_DATA = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = _DATA / "conf"
DEFAULT_EXPERIMENT = "hierarchy"  # As in conf/config.yaml.
WORKLOADS = _DATA / "workloads"
RECORDING = _PACKAGE / "worker" / "h100_recording.json.xz"


def cache_dir() -> Path:
    """For compiled kernels and all else that is safe to delete."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cachesweep"


def state_dir() -> Path:
    """For the notes of which sweeps are this user's."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "cachesweep"


def keep_in_cache(path: Path, content: bytes) -> None:
    """Writes a file of the cache. A failure is ignored, since it costs only time."""
    with contextlib.suppress(OSError):
        write_whole(path, content)


def write_whole(path: Path, content: bytes) -> None:
    """Writes a file that only its owner can read, and of which no reader sees a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)

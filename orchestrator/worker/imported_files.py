"""Notices when a module that a long-lived worker has imported from its own disk is edited or upgraded."""

import contextlib
import sys
from importlib.machinery import ExtensionFileLoader, SourceFileLoader
from pathlib import Path
from types import ModuleType


class ImportedFiles:
    """The modification times of the files behind this process's modules."""

    def __init__(self) -> None:
        self._modified: dict[str, int | None] = {}

    def note(self) -> None:
        """Remembers the modules that were imported since the last call."""
        for module in list(sys.modules.values()):
            # Not through the module itself, since any attribute sets off a lazy import. cffi's are no real modules.
            variables = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
            loader = variables.get("__loader__")
            if isinstance(loader, SourceFileLoader | ExtensionFileLoader) and loader.path not in self._modified:
                self._modified[loader.path] = _modified(loader.path)

    def have_changed(self) -> bool:
        """Whether any remembered file was modified since. A deleted one does not count."""
        return any(_modified(path) not in (then, None) for path, then in self._modified.items())


def _modified(path: str) -> int | None:
    with contextlib.suppress(OSError):
        return Path(path).stat().st_mtime_ns
    return None

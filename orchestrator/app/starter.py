"""`new`: writes a working workload and its experiment, for the user to edit."""

import re
from pathlib import Path

from orchestrator.model.errors import InputError
from orchestrator.paths import CONF

_TEMPLATES = Path(__file__).with_name("starters")
_PLACEHOLDER = "STARTER"
_SOURCE_ENDINGS = {"kernel": "cu", "function": "py"}
KINDS = tuple(_SOURCE_ENDINGS)
# YAML or Hydra would read these as something else than text.
_NOT_TEXT = ("true", "false", "yes", "no", "on", "off", "null", "inf", "nan")


def write_starter(name: str, kind: str, config_dir: Path) -> dict[Path, str]:
    """Returns each new file with what it holds. It overwrites nothing."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name) or name.lower() in _NOT_TEXT:
        raise InputError(f"'{name:.80}' cannot name a {kind}. Use up to 64 letters, digits and _, as in my_{kind}.")
    for group in ("workload", "experiment"):
        if (CONF / group / f"{name.lower()}.yaml").exists():
            raise InputError(f"{name} is a shipped {group}. Choose another name, such as my_{name}.")
    ending = _SOURCE_ENDINGS[kind]
    files = {
        config_dir / "workload" / f"{name}.{ending}": (f"source.{ending}.in", f"the {kind}"),
        config_dir / "workload" / f"{name}.yaml": ("workload.yaml", "its parameters, and how it is run"),
        config_dir / "experiment" / f"{name}.yaml": ("experiment.yaml", "the grid to sweep"),
    }
    for file in (file for file in files if file.exists() or file.is_symlink()):
        raise InputError(f"{file} exists. Choose another name, or another --config-dir.")
    try:
        for file, (template, _) in files.items():
            text = (_TEMPLATES / kind / template).read_text(encoding="utf-8")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text.replace(_PLACEHOLDER, name), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
    return {file: purpose for file, (_, purpose) in files.items()}

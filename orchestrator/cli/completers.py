"""What the shell offers for a half-typed argument. Each loads only what its own answer needs."""

import argparse
import os
import re
from collections.abc import Callable
from typing import Any

_Completer = Callable[..., list[str]]


def completed_by(completer: _Completer, action: argparse.Action) -> None:
    """Tells argcomplete how to complete an argument."""
    vars(action)["completer"] = completer


def complete_sweep(prefix: str, **_: Any) -> list[str]:
    """`latest`, the sweeps under ./sweeps, and folders."""
    from argcomplete.completers import DirectoriesCompleter

    from orchestrator.store.folder import DEFAULT_OUTPUT_DIR, LATEST, SweepFolder

    names = [LATEST, *(folder.path.name for folder in SweepFolder.all_in(DEFAULT_OUTPUT_DIR))]
    return [*names, *(DirectoriesCompleter()(prefix) if prefix else ())]


def complete_override(prefix: str, parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    """A key of the config, or after its `=`, a value or the last one of a list."""
    from orchestrator.config.catalog import parameter_keys, setting_keys, workloads_of
    from orchestrator.config.files import ConfigFiles
    from orchestrator.model.errors import InputError

    key, equals, typed = prefix.partition("=")
    try:
        files = ConfigFiles(parsed_args.config_dir and parsed_args.config_dir.expanduser())
    except InputError:
        return []
    keys = setting_keys(files)
    if key.startswith("grid.") and key not in keys:
        keys |= parameter_keys(
            files, _named("workload") or workloads_of(files, _named("experiment")) or keys["grid.workload"]
        )
    if not equals:
        # One level at a time, as with folders.
        return sorted(
            {key + re.split(r"(?<=[.=])", f"{each}="[len(key) :])[0] for each in keys if each.startswith(key)}
        )
    earlier = re.sub(r"[^\[,]*$", "", typed)
    return [f"{key}={earlier}{value}" for value in keys.get(key, ()) if value not in re.split(r"[\[,]", earlier)]


def _named(key: str) -> list[str]:
    """The values that the line gives a key. The parser does not yet have those after an option."""
    named = re.findall(rf"{key}=(\S+)", os.environ.get("COMP_LINE", ""))
    return re.findall(r"[\w.-]+", named[-1]) if named else []

"""Composes the config with Hydra, once, and validates it into a Sweep."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from omegaconf import DictConfig, ListConfig, OmegaConf

from orchestrator import experiments
from orchestrator.config.files import (
    ConfigFiles,
    load_mapping,
    numbers_as_typed,
    reading,
    refuse_secret_variables,
    validated,
)
from orchestrator.config.grid import as_list, build_grid
from orchestrator.config.overrides import GROUPS, Overrides, parse_overrides
from orchestrator.config.tags import build_tags, named_tags
from orchestrator.config.workloads import axes_of, load_workload
from orchestrator.model.base import Frozen
from orchestrator.model.counter_patterns import checked_entry
from orchestrator.model.errors import InputError, unknown_value
from orchestrator.model.sweep import (
    ClusterSettings,
    Expectation,
    ProfilerSettings,
    Sweep,
    TimingSettings,
    TrackingSettings,
)
from orchestrator.model.workload import Workload
from orchestrator.paths import CONF, DEFAULT_EXPERIMENT


class _Root(Frozen):
    """The keys of conf/config.yaml."""

    name: str | int | None
    tags: Any
    questions: tuple[str, ...]
    grid: dict[str, Any]
    refine: bool
    vitals: bool
    counters: Any
    peer_counters: Any
    timing: TimingSettings
    profiler: ProfilerSettings
    cluster: ClusterSettings
    tracking: TrackingSettings
    expect: Expectation
    output_dir: str


def compose_sweep(overrides: Sequence[str], config_dir: Path | None = None) -> tuple[Sweep, str]:
    """The sweep, and the resolved config as YAML."""
    config_dir = config_dir and config_dir.expanduser().resolve()
    parsed, files = parse_overrides(overrides), ConfigFiles(config_dir)
    config, own_workloads = _compose(parsed, files)
    root = validated(_Root, config)
    for question in root.questions:
        if question not in experiments.names():
            raise unknown_value("questions", question, experiments.names())

    workloads = _workloads(root.grid.get("workload") or [], files)
    given = {axis for axis in root.grid if f"grid.{axis}" in parsed.values}
    # The experiment's other axes were written for its own workloads.
    inherited = set(root.grid) - given if "workload" in given else set()
    replaced = _workloads(own_workloads, files) if inherited and own_workloads else {}
    grid = dict(root.grid)
    if ("profiler" in parsed.choices and "profiler" not in given) or not grid.get("profiler"):
        grid["profiler"] = root.profiler.name
    # With other workloads, the default experiment lends its grid but is not what runs.
    is_ad_hoc = "workload" in given and "experiment" not in parsed.choices
    experiment = "-".join(workloads) if is_ad_hoc else parsed.choices.get("experiment", DEFAULT_EXPERIMENT)
    counters, named = _counters("counters", root.counters, files)
    peer_counters, named_for_peers = _counters("peer_counters", root.peer_counters, files)
    sweep = Sweep(
        name=str(root.name or experiment),
        tags=build_tags(root.tags),
        questions=() if is_ad_hoc and "questions" not in parsed.values else root.questions,
        grid=build_grid(grid, workloads, replaced, inherited),
        # Footprints that were asked for by name are exactly what runs.
        refine=root.refine and ("refine" in parsed.values or not (is_ad_hoc or "footprint" in given)),
        workloads=workloads,
        workload_axes={name: axes_of(workload) for name, workload in workloads.items()},
        counters=counters,
        peer_counters=peer_counters,
        optional_counters=tuple(name for name in counters | peer_counters if name not in named | named_for_peers),
        timing=root.timing,
        profiler=root.profiler,
        cluster=root.cluster,
        tracking=root.tracking,
        expect=root.expect,
        vitals=root.vitals,
        output_dir=str(Path(root.output_dir).expanduser().resolve()),
        overrides=tuple(overrides),
        config_dir=config_dir and str(config_dir),
    )
    return sweep, yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _workloads(names: Any, files: ConfigFiles) -> dict[str, Workload]:
    paths = [files.find("grid.workload", "workload", str(name)) for name in as_list("grid.workload", names)]
    return {path.stem: load_workload(path) for path in paths}


def _compose(parsed: Overrides, files: ConfigFiles) -> tuple[dict[str, Any], Any]:
    """The config, and the workloads that it had before the overrides."""
    chosen = {group: files.find(group, group, name) for group, name in parsed.choices.items()}
    # An experiment's keys belong at the top, whether or not its file says `@package _global_`.
    choices = [f"{group}{'@_global_' * (group == 'experiment')}={_quoted(path.stem)}" for group, path in chosen.items()]
    own_files = [path for path in chosen.values() if not path.is_relative_to(CONF)]
    for path in own_files:
        if (CONF / path.parent.name / path.name).exists():
            raise InputError(f"{path}: Hydra would take the shipped file of this name instead. Rename yours.")
    if files.config_dir:
        choices.append(f"hydra.searchpath=[{_quoted(f'file://{files.config_dir}')}]")
    with (
        reading(", ".join(map(str, own_files)) or "config"),
        numbers_as_typed(),
        initialize_config_dir(str(CONF), version_base="1.3"),
    ):
        config = compose("config", choices)
        # A copy, since an override changes the list in place.
        own_workloads = OmegaConf.select(config, "grid.workload")
        listed = list(own_workloads) if isinstance(own_workloads, ListConfig) else own_workloads
    for group in GROUPS:
        # `profiler: ncu` in an experiment chooses as `profiler=ncu` does, which wins over it.
        if group != "experiment" and isinstance(config.get(group), str):
            config[group] = load_mapping(chosen.get(group) or files.find(group, group, config[group]), resolves=["uri"])
    for key, value in parsed.values.items():
        with reading(key):
            _refuse_key_inside_a_value(config, key)
            OmegaConf.update(config, key, value, merge=key != "tags", force_add=True)
    with reading("tags"):
        config.tags = {**named_tags(config.tags), **parsed.tags}
    refuse_secret_variables(OmegaConf.to_container(config), ["tracking.uri"])
    with reading("config"):
        resolved = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    assert isinstance(resolved, dict)
    return {str(key): value for key, value in resolved.items()}, listed


def _refuse_key_inside_a_value(config: DictConfig, key: str) -> None:
    parts = key.split(".")
    for depth in range(1, len(parts)):
        outer = OmegaConf.select(config, name := ".".join(parts[:depth]))
        is_index = isinstance(outer, ListConfig) and parts[depth].isdecimal() and int(parts[depth]) < len(outer)
        if outer is not None and not isinstance(outer, DictConfig) and not is_index:
            example = f"{name}=[a,b]" if isinstance(outer, ListConfig) else f"{name}=VALUE"
            raise InputError(f"{key}: {name} has no keys. Give it whole, as in {example}.")


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"


def _counters(key: str, given: Any, files: ConfigFiles) -> tuple[dict[str, str], set[str]]:
    """Each counter's label, and the counters that the user named, outright or in a set of their own."""
    sets = files.options("counters")
    labels: dict[str, str] = {}
    named = set()
    for name in (str(each).strip() for each in (as_list(key, given) if given else ())):
        if "__" in name or ":" in name:
            entry = checked_entry(key, name)
            labels.setdefault(entry, entry)
            named.add(entry)
        elif name.lower() in map(str.lower, sets):
            path = files.find(key, "counters", name)
            members = {checked_entry(str(path), str(metric)): label for label, metric in load_mapping(path).items()}
            labels |= members
            named.update(() if path.is_relative_to(CONF) else members)
        else:
            raise InputError(f"{unknown_value(key, name, sets)} Or give an ncu name such as dram__bytes_read.sum.")
    return labels, named


def shipped_counters() -> set[str]:
    """The ncu names in the shipped sets, whose spelling needs no check."""
    return {name for path in ConfigFiles(None).options("counters").values() for name in load_mapping(path).values()}

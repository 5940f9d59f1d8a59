"""Which counters a chip has, and how to schedule them. Needs no GPU."""

import contextlib
import ctypes
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from orchestrator.measure.cupti_api import METRIC_KINDS, CuptiError, call, metric_fields
from orchestrator.model.counters import L2_SECTORS, is_ncu_own, sources
from orchestrator.model.errors import InputError, suggest

_DEVICE_LEVEL_UNITS = ("pcie__", "nvlrx__", "nvltx__", "ctc__", "c2clink__")
# The chips of one generation and class share their names, and each takes time to load.
_ONE_OF_EACH_CLASS = ("gh100", "gb100", "gb202", "ad102", "ga100", "ga102", "tu102", "gv100")


def is_device_level(name: str) -> bool:
    """Whether a counter sees the whole GPU's traffic on a link, and not one context's."""
    return name.startswith(_DEVICE_LEVEL_UNITS)


def collectable_groups(names: Sequence[str]) -> list[list[str]]:
    """CUPTI refuses one config that mixes a context's counters with a link's."""
    groups = ([name for name in names if is_device_level(name) == level] for level in (False, True))
    return [group for group in groups if group]


class Chip:
    """The counters of one GPU chip, such as `gh100`, by CUPTI's lists."""

    def __init__(self, name: str, availability: ctypes.Array[ctypes.c_char] | None = None) -> None:
        """With an availability image, a context's counters that this GPU may not read count as absent."""
        self.name, self._availability = name, availability
        self._has: dict[str, bool] = {}

    @contextlib.contextmanager
    def host(self, names: Sequence[str] = ()) -> Iterator[int]:
        """A CUPTI host object for one of the `collectable_groups`. Link counters need no availability image."""
        is_of_links = any(map(is_device_level, names))
        image = ctypes.addressof(self._availability) if self._availability and not is_of_links else None
        host = call("ProfilerHostInitialize", chip=self.name.upper().encode(), availability=image).host
        try:
            yield host
        finally:
            call("ProfilerHostDeinitialize", host=host)

    def resolve(self, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """What to collect on this chip for each name. That is nothing where it has no such counter."""
        choices = {name: [source.needs for source in sources(name)] for name in names}
        untried = {each for options in choices.values() for needs in options for each in needs} - self._has.keys()
        for group in collectable_groups(sorted(untried)):
            while group:
                # A host object that has refused one metric refuses all later ones.
                with self.host(group) as host:
                    accepted = True
                    while group and accepted:
                        spelling = group.pop()
                        accepted = self._has[spelling] = _accepts(host, spelling)
        return {
            name: next((needs for needs in options if all(map(self._has.get, needs))), ())
            for name, options in choices.items()
        }

    def lacks(self, name: str) -> bool:
        """Whether no GPU with this chip has a counter, as against one that MIG or a virtual machine hides."""
        found = _without_image(self.name).resolve([name, L2_SECTORS])
        # A CUPTI that knows none of a chip's L2 counters, as 12.9 of Spark's, is too old to say.
        return not found[name] and bool(found[L2_SECTORS])

    def names_under(self, stem: str = "") -> list[str]:
        """The full names of one metric, which `stem` names with or without a suffix. With no stem, of every metric."""
        wanted, names = stem.partition(".")[0], []
        with self.host() as host:
            for kind, base in _base_metrics(host):
                if wanted in ("", base):
                    found = call("ProfilerHostGetSubMetrics", host=host, kind=kind, metric=_to_look_up(kind, base))
                    names += [base + each.decode() for each in found.suffixes[: found.count]]
        return names

    def descriptions(self, is_wanted: Callable[[str], bool]) -> dict[str, str]:
        """NVIDIA's words for each wanted metric, by its name without a suffix."""
        with self.host() as host:
            wanted = {base: _to_look_up(kind, base) for kind, base in _base_metrics(host) if is_wanted(base)}
            return {
                base: call("ProfilerHostGetMetricProperties", host=host, metric=name).description.decode()
                for base, name in wanted.items()
            }

    def nearest(self, name: str) -> list[str]:
        """Valid names to offer for a wrong one: its own suffixes, or else other metrics."""
        _, dot, suffix = name.partition(".")
        with self.host() as host:
            return self.names_under(name) or [base + dot + suffix for _, base in _base_metrics(host)]


def _base_metrics(host: int) -> Iterator[tuple[int, str]]:
    """Each with its kind. One with a dot, as in `LTS.TriageCompute.lts__`, is a copy that is meant for sampling."""
    for kind in METRIC_KINDS:
        listed = call("ProfilerHostGetBaseMetrics", host=host, kind=kind)
        yield from [(kind, base.decode()) for base in listed.metrics[: listed.metric_count] if b"." not in base]


def _to_look_up(kind: int, base: str) -> bytes:
    """CUDA 12's CUPTI knows a metric only with a suffix, so it gets one that every metric of its kind has."""
    return (base + (".sum", ".ratio", ".avg.pct_of_peak_sustained_elapsed")[kind]).encode()


@cache
def _without_image(name: str) -> Chip:
    return Chip(name)


def schedule(host: int, names: Sequence[str]) -> tuple[ctypes.Array[ctypes.c_char], int]:
    """The config image that collects `names`, and its number of passes."""
    call("ProfilerHostConfigAddMetrics", host=host, **metric_fields(names))
    config = ctypes.create_string_buffer(call("ProfilerHostGetConfigImageSize", host=host).config_size)
    image = {"config_size": len(config), "config": ctypes.addressof(config)}
    call("ProfilerHostGetConfigImage", host=host, **image)
    return config, call("ProfilerHostGetNumOfPasses", **image).passes


def check_spelling(names: Iterable[str]) -> None:
    """Refuses a name that no chip has. ncu would print n/a for it and carry on."""
    unknown = [name for name in names if not is_ncu_own(name)]
    chips = known_chips() if unknown else []
    for chip in chips:
        unknown = [name for name, found in chip.resolve(unknown).items() if not found]
        if not unknown:
            return
    if chips:
        hint = suggest(unknown[0], Chip("gh100").nearest(unknown[0]))
        raise InputError(f"counters: no GPU has a counter '{unknown[0]}'. {hint or 'See ncu --query-metrics.'}")


def known_chips() -> list[Chip]:
    """One chip of each class that CUPTI knows. Empty where CUPTI does not load, and only the nodes can check names."""
    try:
        listed = call("ProfilerHostGetSupportedChips")
    except (CuptiError, OSError):
        return []
    names = [name.decode().lower() for name in listed.chips[: listed.count]]
    return [Chip(name) for name in _ONE_OF_EACH_CLASS if name in names]


def _accepts(host: int, name: str) -> bool:
    try:
        call("ProfilerHostConfigAddMetrics", host=host, **metric_fields([name]))
    except CuptiError:
        return False
    return "." in name

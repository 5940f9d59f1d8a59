"""Renders report.html: one file, which loads nothing."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache

from markupsafe import Markup

from orchestrator import __version__
from orchestrator.compare.outliers import Outlier
from orchestrator.model.commands import command_for_sweep
from orchestrator.model.finding import Finding
from orchestrator.model.hardware import site_label
from orchestrator.model.numbers import format_number
from orchestrator.model.plurals import counted
from orchestrator.model.record import Record
from orchestrator.model.sizes import format_size
from orchestrator.model.verdict import Verdict
from orchestrator.report.atlas import AtlasView
from orchestrator.report.charts import Chart, LineChart, Marks, PairMap, as_json
from orchestrator.report.javascript import chart_library, own_scripts
from orchestrator.report.lines import Lines, axis_label, evenly, place_of, records_of, varied_axes
from orchestrator.report.page_data import page_data
from orchestrator.report.provenance import describe_hardware, recorded_notice
from orchestrator.report.quantities import QUANTITIES
from orchestrator.report.specs import SPECS
from orchestrator.report.specs.frame import LIGHT
from orchestrator.report.specs.lines import COLOURS
from orchestrator.report.tables import Levels, ceiling_tables, figure_table, level_tables
from orchestrator.report.templating import FOLDER, TEMPLATES
from orchestrator.report.troubles import MESSAGE, Kind, Trouble, tally, troubles_of, unfinished_notice
from orchestrator.store.combining import labels_of

MOST_ROWS = 20_000
_MOST_CAUSES, _MOST_OUTLIERS = 30, 100
# The points that the causes of one kind list between them. Skips and warnings tend to be many and alike.
_MOST_LISTED: dict[Kind, int] = {"failed": 3000, "check": 1000, "warning": 300, "skipped": 300}
_KINDS: dict[Kind, str] = {"failed": "failed", "check": "failed check", "warning": "warning", "skipped": "skipped"}
_PAGE = TEMPLATES.get_template("page.html.j2")
_STYLE = Markup((FOLDER / "page.css").read_text(encoding="utf-8"))
_SCRIPTS = ("page", "curves", "plot", "card", "point", "table", "view")


@dataclass(frozen=True)
class Contents:
    """Everything that the page shows. What a sweep does not have is left empty."""

    record: Record
    findings: Sequence[Finding]
    lines: Lines
    levels: Levels
    verdict: Verdict | None = None
    atlases: Sequence[AtlasView] = ()
    marks: Mapping[str, Marks] = field(default_factory=dict)
    rooflines: Sequence[LineChart] = ()
    maps: Sequence[PairMap] = ()
    map_count: int = 0  # With those that are left out.
    outliers: Sequence[Outlier] = ()

    @property
    def has_curves(self) -> bool:
        """A verdict's points and an atlas's lie along no one axis."""
        return not (self.verdict or self.atlases)


def render_page(contents: Contents, resume_command: str) -> str:
    """The text of report.html."""
    record, shown = contents.record, contents.lines.thinned(MOST_ROWS)
    charts: list[Chart] = []

    def place_chart(chart: Chart) -> int:
        charts.append(chart)
        return len(charts) - 1

    def data() -> Markup:
        """Called at the page's end, when every chart has its place."""
        drawing = {"specs": SPECS, "theme": list(LIGHT), "colours": COLOURS}
        whole = page_data(record, shown, contents.marks, contents.has_curves) | drawing | {"charts": charts}
        # Without `<`, no text can end the script element or open a comment in it.
        return Markup(as_json(whole).replace("<", "\\u003c"))

    scripts, script_sources = _scripts()
    return _PAGE.render(
        vars(contents),
        has_curves=contents.has_curves,
        style=_STYLE,
        scripts=scripts,
        script_sources=script_sources,
        place_chart=place_chart,
        data=data,
        version=__version__,
        hardware=describe_hardware(record.nodes),
        recorded=recorded_notice(record.nodes) if record.source == "recorded" else "",
        tally=tally(record.results),
        unfinished=unfinished_notice(record.remaining),
        resume_command=resume_command,
        parts=list(zip(labels_of(record.parts), record.parts, strict=True)) if record.parts else [],
        started=_started,
        command_for=command_for_sweep,
        shown_rows=len(shown.rows),
        level_tables=level_tables(contents.levels),
        figure_table=contents.verdict and figure_table(contents.verdict),
        ceiling_tables=ceiling_tables(record.ceilings),
        gpus_used=record.results["gpu_uuid"].nunique(),
        outlier_rows=[_outlier_row(each) for each in contents.outliers[:_MOST_OUTLIERS]],
        troubles=[(word, *_listed_troubles(record, kind)) for kind, word in _KINDS.items()],
        counted=counted,
        number=format_number,
        size=format_size,
    )


def _started(record: Record) -> str:
    return datetime.fromtimestamp(record.started_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M UTC")


@cache
def _scripts() -> tuple[list[Markup], Markup]:
    """The page's scripts, and their hashes, by which its security policy lets these run and no others."""
    scripts = [chart_library(), own_scripts(*_SCRIPTS)]
    hashes = (base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts)
    return list(map(Markup, scripts)), Markup(" ".join(f"'sha256-{each}'" for each in hashes))


def _listed_troubles(record: Record, kind: Kind) -> tuple[list[tuple[Trouble, list[dict[str, object]]]], int]:
    """Each cause with the points that it lists, and how many more causes there are."""
    troubles, more = troubles_of(record.results, kind, _MOST_CAUSES)
    listed: list[tuple[Trouble, list[dict[str, object]]]] = []
    room = _MOST_LISTED[kind]
    for trouble in reversed(troubles):  # The rarer causes leave the room that they do not need to the commoner.
        points = _points(record, trouble, room // (len(troubles) - len(listed)))
        room -= len(points)
        listed.insert(0, (trouble, points))
    return listed, more


def _points(record: Record, trouble: Trouble, most: int) -> list[dict[str, object]]:
    rows = trouble.rows.iloc[evenly(len(trouble.rows), most)]
    details = records_of(rows, ["footprint", "node", "gpu", "peer_gpu", "link", "rerun", MESSAGE])
    return [
        {
            "label": axis_label(record.sweep, axes),
            "footprint": row["footprint"],
            "place": place_of(row) if row["node"] else "",
            "message": row[MESSAGE],
            "rerun": row["rerun"],
        }
        for axes, row in zip(records_of(rows, ["workload", *varied_axes(record.sweep)]), details, strict=True)
    ]


def _outlier_row(outlier: Outlier) -> list[str]:
    quantity = next(each for each in QUANTITIES if each.column == outlier.metric)
    return [
        site_label(outlier.node, outlier.gpu, outlier.peer_gpu),
        outlier.gpu_model,
        outlier.curve,
        quantity.written(outlier.value),
        quantity.written(outlier.typical),
        f"{outlier.difference_pct:+.1f}%",
    ]

"""Renders report.html: one file, which loads nothing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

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
from orchestrator.report.lines import Lines, axis_label, evenly, place_of, records_of, varied_axes
from orchestrator.report.marks import Marks
from orchestrator.report.page_data import page_data
from orchestrator.report.pairs import PairMap
from orchestrator.report.provenance import describe_hardware, recorded_notice
from orchestrator.report.quantities import QUANTITIES
from orchestrator.report.tables import Levels, ceiling_tables, figure_table, level_tables
from orchestrator.report.templating import FOLDER, TEMPLATES
from orchestrator.report.troubles import MESSAGE, Kind, Trouble, tally, troubles_of, unfinished_notice

MOST_ROWS = 20_000
_MOST_CAUSES, _MOST_EXAMPLES, _MOST_OUTLIERS = 30, 10, 100
_KINDS: dict[Kind, str] = {"failed": "failed", "check": "failed check", "warning": "warning", "skipped": "skipped"}
_PAGE = TEMPLATES.get_template("page.html.j2")
_STYLE = Markup((FOLDER / "page.css").read_text(encoding="utf-8"))
_SCRIPT = Markup(
    "\n".join(
        (FOLDER / f"{name}.js").read_text(encoding="utf-8") for name in ("data", "chart", "point", "table", "curves")
    )
)


@dataclass(frozen=True)
class Contents:
    record: Record
    findings: Sequence[Finding]
    lines: Lines
    levels: Levels
    marks: Mapping[str, Marks]
    outliers: Sequence[Outlier]
    maps: Sequence[PairMap]
    map_count: int
    roofline: str | None  # As SVG.
    verdict: Verdict | None = None
    atlases: Sequence[AtlasView] = ()


def render_page(contents: Contents, resume_command: str) -> str:
    record, shown = contents.record, contents.lines.thinned(MOST_ROWS)
    data = json.dumps(page_data(record, shown, contents.marks), separators=(",", ":"), allow_nan=False)
    return _PAGE.render(
        vars(contents),
        style=_STYLE,
        script=_SCRIPT,
        # Without `<`, no text can end the script element or open a comment in it.
        data=Markup(data.replace("<", "\\u003c")),
        version=__version__,
        started=datetime.fromtimestamp(record.started_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        hardware=describe_hardware(record.nodes),
        recorded=recorded_notice(record.nodes) if record.source == "recorded" else "",
        tally=tally(record.results),
        unfinished=unfinished_notice(record.remaining),
        resume_command=resume_command,
        command=command_for_sweep(record.sweep),
        shown_rows=len(shown.rows),
        level_tables=level_tables(contents.levels),
        figure_table=contents.verdict and figure_table(contents.verdict),
        roofline=Markup(contents.roofline or ""),
        ceiling_tables=ceiling_tables(record.ceilings),
        gpus_used=record.results["gpu_uuid"].nunique(),
        outlier_rows=[_outlier_row(each) for each in contents.outliers[:_MOST_OUTLIERS]],
        troubles=[(word, *troubles_of(record.results, kind, _MOST_CAUSES)) for kind, word in _KINDS.items()],
        examples_of=lambda trouble: _examples(record, trouble),
        counted=counted,
        number=format_number,
        size=format_size,
    )


def _examples(record: Record, trouble: Trouble) -> list[dict[str, object]]:
    rows = trouble.rows.iloc[evenly(len(trouble.rows), _MOST_EXAMPLES)]
    details = records_of(rows, ["footprint", "node", "gpu", "peer_gpu", "link", "rerun", MESSAGE])
    return [
        {
            "label": axis_label(record.sweep, axes),
            "footprint": row["footprint"],
            "place": place_of(row) if row["node"] else "",
            "message": "" if row[MESSAGE] == trouble.cause else str(row[MESSAGE]).partition(": ")[2],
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

"""Works out a stored sweep's findings and writes what people read."""

import json
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from orchestrator import experiments
from orchestrator.compare.outliers import outliers
from orchestrator.findings.summary import findings_of
from orchestrator.model.atlas import ATLAS_FILE, Atlas, Survey
from orchestrator.model.finding import Finding
from orchestrator.model.record import Record
from orchestrator.model.text import printable
from orchestrator.model.verdict import VERDICT_FILE, Verdict
from orchestrator.report.atlas import charts_of, first_table, view_of
from orchestrator.report.charts import Chart
from orchestrator.report.drawing import warm_up
from orchestrator.report.engine import EngineError
from orchestrator.report.lines import lines_of
from orchestrator.report.marks import levels_to_show, marks_by_model
from orchestrator.report.page import Contents, render_page
from orchestrator.report.pairs import pair_maps
from orchestrator.report.plots import PlotFile, curve_files, start_files
from orchestrator.report.roofline import rooflines_of
from orchestrator.report.summary import render_summary
from orchestrator.report.tables import TextTable, figure_table, short_table
from orchestrator.store.atlas_file import atlas_json, plot_file
from orchestrator.store.combining import keys_in_combined, labels_of
from orchestrator.store.folder import SweepFolder

_MOST_PAIR_FILES = 4


@dataclass(frozen=True)
class Review:
    """What a sweep's report says, for the terminal and the Python API."""

    findings: list[Finding]
    table: TextTable | None
    verdict: Verdict | None = None


def review_of(record: Record) -> Review:
    """What a sweep's report would say. Nothing is written or drawn."""
    return _reviewed(record, _survey(record))[0]


def write_report(folder: SweepFolder, record: Record) -> Review:
    """Writes report.html, summary.md, findings.json and plots/, and the file of a verdict or an atlas."""
    warm_up()
    survey = _survey(record)
    # Other processes draw the plots while this one goes on.
    atlas_plots = start_files(dict(_atlas_plots(survey.atlases)))
    review, contents = _reviewed(record, survey)
    contents = _with_charts(contents)
    caption = _caption(record)
    plots = start_files({f"plots/{name}": PlotFile(charts, caption) for name, charts in _plots(contents) if charts})

    findings, verdict = review.findings, review.verdict
    folder.write(folder.summary, render_summary(record, findings, review.table, verdict))
    folder.write(folder.findings, _findings_json(record, findings, verdict))
    if verdict:
        folder.write(folder.path / VERDICT_FILE, _verdict_json(verdict))
    if survey.atlases:
        folder.write(folder.path / ATLAS_FILE, atlas_json(survey.atlases))
    folder.write(folder.report, render_page(contents, folder.resume_command))
    try:
        for name, svg in (atlas_plots() | plots()).items():
            folder.write(folder.path / name, svg)
    except EngineError as error:  # The page has the same charts, so this need not fail the sweep.
        print(f"cachesweep: plots/ was not drawn. {error}", file=sys.stderr)
    return review


def _survey(record: Record) -> Survey:
    surveying = experiments.having("survey", record.sweep.questions)
    return surveying.survey(record) if surveying else Survey()


def _reviewed(record: Record, survey: Survey) -> tuple[Review, Contents]:
    """The review, and the parts of the page that were worked out for it."""
    judging = experiments.having("judge", record.sweep.questions)
    verdict = judging.judge(record) if judging else None
    findings = findings_of(record, verdict, survey.findings) if record.is_pooled else _findings_of_parts(record)
    levels = {} if survey.atlases else levels_to_show(record)
    atlases = [view_of(atlas, number) for number, atlas in enumerate(survey.atlases)]
    contents = Contents(record, findings, lines_of(record, findings), levels, verdict, atlases)
    return Review(findings, _main_table(contents), verdict), contents


def _findings_of_parts(record: Record) -> list[Finding]:
    """Each sweep's own findings under its label, with every sweep's first finding ahead, and failures first."""
    curves = record.results["curve"].unique().tolist()
    by_part = [
        [
            replace(
                finding,
                summary=f"{printable(label)}: {finding.summary}",
                quoted=tuple(here for key in finding.quoted for here in keys_in_combined(key, number, curves)),
            )
            for finding in review_of(part).findings
        ]
        for number, (label, part) in enumerate(zip(labels_of(record.parts), record.parts, strict=True))
    ]
    verdicts = sorted((own[0] for own in by_part), key=lambda finding: finding.level != "problem")
    return [*verdicts, *(finding for own in by_part for finding in own[1:])]


def _with_charts(contents: Contents) -> Contents:
    """Adds what only the page and the plots show."""
    record, verdict = contents.record, contents.verdict
    maps, map_count = pair_maps(record, [node.name for node in verdict.failed] if verdict else [])
    compares_gpus = contents.has_curves and record.results["gpu_uuid"].nunique() > 1
    return replace(
        contents,
        marks=marks_by_model(record, contents.levels),
        rooflines=rooflines_of(record, contents.lines),
        maps=maps,
        map_count=map_count,
        outliers=outliers(record) if compares_gpus else (),
    )


def _main_table(contents: Contents) -> TextTable | None:
    if contents.verdict:
        return figure_table(contents.verdict)
    if contents.atlases:
        return first_table(contents.atlases)
    return short_table(contents.lines, contents.levels)


def _plots(contents: Contents) -> Iterator[tuple[str, Sequence[Chart]]]:
    """Each file's name in plots/, and its charts."""
    if contents.has_curves:
        yield from curve_files(contents.record, contents.lines, contents.marks).items()
    yield "roofline.svg", contents.rooflines
    for number, pair_map in enumerate(contents.maps[:_MOST_PAIR_FILES], start=1):
        yield f"pairs_{number}.svg", [pair_map]


def _atlas_plots(atlases: Sequence[Atlas]) -> Iterator[tuple[str, PlotFile]]:
    for number, atlas in enumerate(atlases):
        for name, chart in charts_of(atlas).items():
            yield plot_file(number, name), PlotFile([chart], printable(f"atlas: {atlas.name}, {atlas.source}"))


def _verdict_json(verdict: Verdict) -> str:
    nodes = [{"name": node.name, "passed": node.passed, "reasons": node.reasons} for node in verdict.nodes]
    return json.dumps({"passed": verdict.passed, "nodes": nodes}, indent=2) + "\n"


def _findings_json(record: Record, findings: list[Finding], verdict: Verdict | None) -> str:
    described = [
        asdict(each) | {"evidence": {name: float(n) if math.isfinite(n) else None for name, n in each.evidence.items()}}
        for each in findings
    ]
    about = {"sweep": record.id, "source": record.source, "owed": record.remaining}
    nodes = {"nodes": list(map(asdict, verdict.nodes))} if verdict else {}
    return json.dumps(about | {"findings": described} | nodes, indent=2) + "\n"


def _caption(record: Record) -> str:
    models = ", ".join(record.results["gpu_model"].dropna().unique())
    return printable(f"{record.sweep.name}: {models}, {record.source}")

"""Works out a stored sweep's findings and writes what people read."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from orchestrator import experiments
from orchestrator.compare.outliers import outliers
from orchestrator.findings.summary import findings_of
from orchestrator.model.atlas import ATLAS_FILE, Atlas, Survey
from orchestrator.model.finding import Finding
from orchestrator.model.record import Record
from orchestrator.model.text import printable
from orchestrator.model.verdict import VERDICT_FILE, Verdict
from orchestrator.report.atlas import AtlasView, first_table, plots_of, view_of
from orchestrator.report.lines import lines_of
from orchestrator.report.marks import levels_to_show, marks_by_model
from orchestrator.report.page import Contents, render_page
from orchestrator.report.pairs import pair_maps
from orchestrator.report.plots import draw_plots
from orchestrator.report.roofline import roofline_of
from orchestrator.report.summary import render_summary
from orchestrator.report.tables import TextTable, figure_table, short_table
from orchestrator.store.atlas_file import atlas_json, plot_file
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.run_contents import FINDINGS_FILE


@dataclass(frozen=True)
class Review:
    findings: list[Finding]
    table: TextTable | None
    verdict: Verdict | None = None


def write_report(folder: SweepFolder, record: Record) -> Review:
    judging = experiments.having("judge", record.sweep.questions)
    surveying = experiments.having("survey", record.sweep.questions)
    verdict = judging.judge(record) if judging else None
    survey = surveying.survey(record) if surveying else Survey()
    has_curves = not (verdict or survey.atlases)
    findings = findings_of(record, verdict, survey.findings)
    lines = lines_of(record, findings)
    levels = {} if survey.atlases else levels_to_show(record)
    failing = [node.name for node in verdict.failed] if verdict else []
    marks, (maps, map_count) = marks_by_model(record, levels), pair_maps(record, failing)
    odd = outliers(record) if record.results["gpu_uuid"].nunique() > 1 and has_curves else []
    roofline = roofline_of(record, lines, _caption(record))
    views = _write_atlases(folder, survey.atlases)
    contents = Contents(record, findings, lines, levels, marks, odd, maps, map_count, roofline, verdict, views)
    folder.write(folder.report, render_page(contents, folder.resume_command))
    table = figure_table(verdict) if verdict else first_table(views) if views else short_table(lines, levels)
    folder.write(folder.summary, render_summary(record, findings, table, verdict))
    folder.write(folder.path / FINDINGS_FILE, _findings_json(record, findings, verdict))
    if verdict:
        folder.write(folder.path / VERDICT_FILE, _verdict_json(verdict))
    plots = draw_plots(lines if has_curves else lines.at_most(0), marks, maps, _caption(record)) | (
        {"roofline.svg": roofline} if roofline else {}
    )
    for name, svg in plots.items():
        folder.write(folder.path / "plots" / name, svg)
    return Review(findings, table, verdict)


def _write_atlases(folder: SweepFolder, atlases: Sequence[Atlas]) -> list[AtlasView]:
    views = []
    for number, atlas in enumerate(atlases):
        plots = plots_of(atlas)
        for name, svg in plots.items():
            folder.write(folder.path / plot_file(number, name), svg)
        views.append(view_of(atlas, number, plots))
    if atlases:
        folder.write(folder.path / ATLAS_FILE, atlas_json(atlases))
    return views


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
    """A plot is passed around without its report, so it says where its numbers come from."""
    models = ", ".join(record.results["gpu_model"].dropna().unique())
    return printable(f"{record.sweep.name}: {models}, {record.source}")

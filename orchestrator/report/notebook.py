"""A sweep as a notebook shows it. It has no script, so it also shows in a saved or shared notebook."""

import base64
from collections.abc import Sequence

from orchestrator.model.finding import Finding
from orchestrator.model.record import Record
from orchestrator.report.lines import lines_of
from orchestrator.report.marks import levels_to_show
from orchestrator.report.provenance import recorded_notice
from orchestrator.report.tables import TextTable, short_table
from orchestrator.report.templating import TEMPLATES
from orchestrator.report.troubles import tally, troubles_of

_MOST_FINDINGS, _MOST_FAILURES = 8, 3


def sweep_html(
    record: Record, findings: Sequence[Finding], plots: Sequence[str], report: str, table: TextTable | None = None
) -> str:
    table = table or short_table(lines_of(record, findings), levels_to_show(record))
    return cell_html(record, findings, table, plots, f"{tally(record.results)} Report: {report}")


def cell_html(
    record: Record, findings: Sequence[Finding], table: TextTable | None, plots: Sequence[str], footer: str
) -> str:
    return TEMPLATES.get_template("notebook.html.j2").render(
        recorded=recorded_notice(record.nodes) if record.source == "recorded" else "",
        findings=findings[:_MOST_FINDINGS],
        table=table,
        plots=[base64.b64encode(svg.encode()).decode() for svg in plots],
        failures=troubles_of(record.results, "failed", _MOST_FAILURES)[0],
        footer=footer,
    )

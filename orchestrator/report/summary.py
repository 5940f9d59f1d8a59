"""summary.md, which MLflow shows as the sweep's description. It folds after three lines, so the verdict leads."""

from collections.abc import Sequence
from itertools import islice

from orchestrator.model.finding import Finding
from orchestrator.model.record import Record
from orchestrator.model.text import as_markdown
from orchestrator.model.verdict import Verdict
from orchestrator.report.counter_table import counter_table
from orchestrator.report.provenance import describe_hardware, recorded_notice
from orchestrator.report.tables import TextTable
from orchestrator.report.troubles import tally, unfinished_notice

_MOST_FINDINGS = 10


def render_summary(
    record: Record, findings: Sequence[Finding], table: TextTable | None, verdict: Verdict | None = None
) -> str:
    """The sweep's verdict, findings and short tables as Markdown."""
    flags = ["RECORDED, not measured here."] * (record.source == "recorded") + [unfinished_notice(record.remaining)]
    lead = findings[0].summary if findings else tally(record.results)
    blocks = [" ".join([*(f"**{flag}**" for flag in flags if flag), as_markdown(lead)])]
    if failed := verdict.failed if verdict else []:
        lines = (f"- **{as_markdown(node.name)}** {as_markdown(' '.join(node.reasons))}" for node in failed)
        blocks.append("\n".join(islice(lines, _MOST_FINDINGS)))
    blocks.append(as_markdown(f"{tally(record.results)} {describe_hardware(record.nodes)}."))
    if others := findings[1:_MOST_FINDINGS]:
        blocks.append("\n".join(f"- **{each.level.capitalize()}.** {as_markdown(each.summary)}" for each in others))
    if len(findings) > _MOST_FINDINGS:
        blocks.append(f"report.html has all {len(findings)} findings.")
    for each in filter(None, (table, counter_table(record, findings))):
        blocks += [_markdown_table(each), each.left_out]
    if record.source == "recorded":
        blocks.append(as_markdown(recorded_notice(record.nodes)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(table: TextTable) -> str:
    rule = ["---", *["--:"] * (len(table.header) - 1)]
    header, *rows = ([as_markdown(cell) for cell in row] for row in (table.header, *table.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

"""summary.md, which MLflow shows as the sweep's description. It folds after three lines, so the verdict leads."""

import re
from collections.abc import Sequence

from orchestrator.model.finding import Finding
from orchestrator.model.record import Record
from orchestrator.model.text import printable
from orchestrator.report.provenance import describe_hardware, recorded_notice
from orchestrator.report.tables import TextTable
from orchestrator.report.troubles import tally, unfinished_notice

_MOST_FINDINGS = 10
_LONGEST_TEXT = 600
# Markup, and what GitHub's flavour turns into a link, a mention or an emoji.
_ACTIVE = re.compile(r"[&<>*`\[\]\\|~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]", re.IGNORECASE)


def render_summary(record: Record, findings: Sequence[Finding], table: TextTable | None) -> str:
    flags = ["RECORDED, not measured here."] * (record.source == "recorded") + [unfinished_notice(record.remaining)]
    verdict = findings[0].summary if findings else tally(record.results)
    blocks = [" ".join([*(f"**{flag}**" for flag in flags if flag), _escaped(verdict)])]
    blocks.append(_escaped(f"{tally(record.results)} {describe_hardware(record.nodes)}."))
    if others := findings[1:_MOST_FINDINGS]:
        blocks.append("\n".join(f"- **{each.level.capitalize()}.** {_escaped(each.summary)}" for each in others))
    if len(findings) > _MOST_FINDINGS:
        blocks.append(f"report.html has all {len(findings)} findings.")
    if table:
        rule = ["---", *["--:"] * (len(table.header) - 1)]
        header, *rows = ([_escaped(cell) for cell in row] for row in (table.header, *table.rows))
        blocks += ["\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows)), table.left_out]
    if record.source == "recorded":
        blocks.append(_escaped(recorded_notice(record.nodes)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    """As character references, since Markdown's dialects disagree on what a backslash escapes."""
    line = printable(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...").strip()
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0])};", line)

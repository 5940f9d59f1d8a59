"""The name and description of a sweep's parent run. The description is Markdown, and folds after three lines."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.model.journal import Start
from orchestrator.model.plurals import counted
from orchestrator.model.text import as_markdown
from orchestrator.store.folder import SweepFolder
from orchestrator.tracking.client import page_link
from orchestrator.tracking.run_contents import DESCRIPTION_TAG, LONGEST_NAME, NAME_TAG
from orchestrator.tracking.views import SavedView, sweeps_view

_MOST_CAUSES, _MOST_LINES = 3, 6
_LONGEST_QUOTE = 800  # MLflow's description has room for 5,000 characters.


class SweepTexts(NamedTuple):
    """What a parent run says of its sweep, before links and failures are added."""

    name: str
    body: str
    has_report: bool = False
    why_stopped: Sequence[str] = ()


def running(start: Start, points_run: int, points_left: int) -> SweepTexts:
    """For a sweep that is being measured."""
    progress = f"{points_run:,} of {counted(points_run + points_left, 'point')}"
    growth = " More may be added where the results call for them." * start.sweep.refine
    return SweepTexts(run_name(start, "running", progress), f"**Running:** {progress} done.{growth} Reload for more.")


def ended(
    start: Start, folder: SweepFolder, points_run: int, points_left: int | None, messages: Sequence[str]
) -> SweepTexts:
    """The verdict is the name too, since a narrow window pushes the description off the first screen.

    A sweep that was killed or hit an error has no verdict, or only that of an earlier start.
    """
    state, why_stopped = ("", ()) if points_left == 0 else ("unfinished", messages)
    if folder.summary.exists() and (findings := folder.findings).exists():
        review = json.loads(findings.read_bytes())
        if review["owed"] == points_left:
            name = run_name(start, state, review["findings"][0]["summary"])
            return SweepTexts(name, folder.summary.read_text(encoding="utf-8"), True, why_stopped)
    stopped = f"Stopped after {counted(points_run, 'point')}{', before its report' * (points_left == 0)}."
    body = f"{stopped} To finish it: {as_markdown(folder.resume_command)}"
    return SweepTexts(run_name(start, state, stopped), body, False, why_stopped)


def run_name(start: Start, state: str, headline: str) -> str:
    """As in `hierarchy (recorded) (running): 20 of 90 points`."""
    flags = "".join(f" ({flag})" for flag in ("recorded" * (start.source == "recorded"), state) if flag)
    name = f"{start.sweep.name}{flags}: {headline}"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def as_tags(
    texts: SweepTexts, failures: Sequence[str], charts: Sequence[SavedView], experiment_id: str, run_id: str
) -> dict[str, str]:
    """The name, and the description: links, then the causes of what went wrong, then the rest.

    The links are relative, so that they hold under whatever address the server has.
    """
    links = {view.title: view.link(experiment_id) for view in charts}
    if texts.has_report:
        links["Open the report"] = report_link(experiment_id, run_id)
    links[sweeps_view().title] = sweeps_view().link(experiment_id)
    causes = _failure_causes(failures)
    if texts.why_stopped:
        causes.insert(0, _quoted("Before it stopped, it said", texts.why_stopped))
    lines = [" | ".join(f"**[{title}]({link})**" for title, link in links.items()), *causes, texts.body]
    return {NAME_TAG: texts.name, DESCRIPTION_TAG: "\n".join(lines)}


def report_link(experiment_id: str, run_id: str) -> str:
    """A relative link to the report among a run's artifacts."""
    return page_link(f"{experiment_id}/runs/{run_id}/artifacts/report.html")


def _failure_causes(reasons: Sequence[str]) -> list[str]:
    """The verdict has room only for a reason's first line, and a compiler's or a program's words come after it."""
    first_lines = [reason.partition("\n")[0] for reason in reasons]
    return [
        _quoted(f"{counted(count, 'point')} failed", [reasons[first_lines.index(line)]])
        for line, count in Counter(first_lines).most_common(_MOST_CAUSES)
    ]


def _quoted(heading: str, texts: Sequence[str]) -> str:
    lines = [line for text in texts for line in text[:_LONGEST_QUOTE].splitlines() if line.strip()]
    if len(lines) > _MOST_LINES:  # A compiler names the error first, and a traceback last.
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = ["..."]
    return f"**{heading}:** " + "<br>".join(map(as_markdown, lines)) + "\n"

"""Removes what launchers, loggers, mail and forums put around a tool's lines."""

import re
from collections.abc import Iterator
from itertools import islice

# How the tools' own lines begin. Whatever stands before one of these, and before its neighbours too, is a margin.
_LINE_START = re.compile(
    r'==PROF== |==\d+== |Section: |"(?:ID|Device|Type)","|ID,(?:Process ID|0\b)|Metric Name +Metric Unit|'
    r"Invocations +(?:Metric|Event) Name|(?<!\S)-{10,} -{3,} -{3,}|(?<!\S)GPU0\s+GPU1\s|"
    r"(?<=[ :>])(?P<metric>[a-z][a-z0-9]*__\w)"
)
# Stricter, since a table's cells may stand there too, or the name's own prefix.
_BEFORE_METRIC = re.compile(r'(?!\|)[^"\t|;]*[]:>)|](?<!group:)(?<!breakdown:)(?<!pmsampling:)')
_LONGEST_MARGIN = 160
_LINES_SEARCHED = 2000  # At each end of the file.
_MOST_SHAPES = 64
_CLOCK = re.compile(r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?|\d+\.\d{3,}")
_FENCE = re.compile(r"```(?:[a-z+]*(?=\r?\n))?|</?(?:pre|code)>|\[/?code]")
_MARKUP = {"\u201c": '"', "\u201d": '"', "\\_": "_", "&quot;": '"', "&nbsp;": " ", "&gt;": ">", "&lt;": "<"}
_MARKUP |= {"\u2502": "|", "\u2503": "|", "\u2212": "-", "<td>": "|", "</td>": "", "</tr>": "|\n", "<br>": "\n"}


def bare_lines(text: str) -> list[str]:
    """The lines as the tool printed them. Where several ranks wrote at once, each rank's lines are put together."""
    for typed, meant in _MARKUP.items():
        if typed[0] in text:
            text = text.replace(typed, meant)
    if "`" in text or "</" in text or "[code]" in text:
        text = _FENCE.sub("", text)
    lines = text.splitlines()
    shapes = sorted(islice(_margin_shapes(lines), _MOST_SHAPES), key=len, reverse=True)
    return _by_writer(lines, re.compile(rf"\s*(?:{'|'.join(shapes)})[ \t]?")) if shapes else lines


def _margin_shapes(lines: list[str]) -> Iterator[str]:
    ends = lines if len(lines) <= 2 * _LINES_SEARCHED else lines[:_LINES_SEARCHED] + lines[-_LINES_SEARCHED:]
    written = [line for line in ends if line.strip()]
    known = set()
    for at, line in enumerate(written):
        start = _LINE_START.search(line, 0, _LONGEST_MARGIN)
        margin = line[: start.start()].strip() if start else ""
        if not start or not margin or '"' in margin or (start["metric"] and not _BEFORE_METRIC.fullmatch(margin)):
            continue
        shape = re.sub(r"\d+", r"\\d+", r"\s+".join(map(re.escape, margin.split())))
        if shape not in known and any(re.match(shape, near.lstrip()) for near in written[at + 1 : at + 3]):
            known.add(shape)
            yield shape


def _by_writer(lines: list[str], margin: re.Pattern[str]) -> list[str]:
    """The lines without their margins, grouped by the rank that the margin names. Numbered lines keep their order."""
    writers: dict[str, list[str]] = {}
    current = writers[""] = []
    for line in lines:
        found = margin.match(line)
        if found and any(map(str.isalnum, writer := _CLOCK.sub("", found[0]).strip())):
            current = writers.setdefault(writer, [])
        current.append(line[found.end() :] if found else line)
    return [line for written in writers.values() for line in written]

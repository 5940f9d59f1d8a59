"""A kernel's source and its local headers."""

import re
from pathlib import Path

from orchestrator.model.errors import InputError
from orchestrator.model.workload import WorkloadFile

_LOCAL_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"\n]+)"', re.MULTILINE)
_LITERAL_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//(?:\\\n|[^\n])*|/\*.*?\*/""", re.DOTALL
)


def with_its_headers(source: Path, file: WorkloadFile) -> dict[str, str]:
    """Each text by the name that includes it."""
    files: dict[str, str] = {}
    pending = [(source.name, source)]
    origins: dict[str, Path] = {}
    while pending:
        name, path = pending.pop()
        files[name] = file.text_of(path)
        for included in _LOCAL_INCLUDE.findall(files[name]):
            # A header that is not found may be a toolkit's, or behind an #if: NVRTC will say.
            if (header := (path.parent / included).resolve()).is_file():
                if origins.setdefault(included, header) != header:
                    raise InputError(f'"{included}" means both {origins[included]} and {header}. Rename one.')
                if included not in files:
                    pending.append((included, header))
    return files


def code_of(text: str) -> str:
    """Without comments, blank lines and indentation."""
    bare = _LITERAL_OR_COMMENT.sub(lambda match: match[1] or " ", text)
    return "\n".join(" ".join(words) for line in bare.splitlines() if (words := line.split()))

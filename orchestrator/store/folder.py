"""A sweep's folder: where it is, what it holds, and how its files are written."""

import contextlib
import errno
import fcntl
import os
import re
import secrets
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.model.atlas import ATLAS_FILE
from orchestrator.model.errors import CachesweepError, InputError
from orchestrator.model.verdict import VERDICT_FILE

DEFAULT_OUTPUT_DIR = Path("sweeps")
LATEST = "latest"
_JOURNAL, _REPORT_MARK = "journal.jsonl", ".cachesweep-report"
# Every format has it near the start of its first line, which may be megabytes long.
_START_TIME, _START_TIME_BYTES = re.compile(rb'"at_ms": ?(\d+)'), 400
_ARTIFACTS = (
    *("config.yaml", "results.parquet", "report.html", "summary.md", "findings.json", VERDICT_FILE, ATLAS_FILE),
    *("plots/speed.svg", "plots/hit_rates.svg", "plots/roofline.svg", "plots/pairs_[0-9].svg", "plots/atlas*.svg"),
    f"profiles/{'[0-9a-f]' * 12}.ncu-rep",
)


@dataclass(frozen=True)
class SweepFolder:
    """The folder that is one sweep's whole record."""

    path: Path

    @classmethod
    def create(cls, output_dir: Path, name: str) -> "SweepFolder":
        """Makes a new folder, named by the time, the sweep and a random part."""
        slug = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:40] or "sweep"
        folder = cls(output_dir / f"{time.strftime('%Y%m%d-%H%M%S')}-{slug}-{secrets.token_hex(3)}")
        try:
            folder.path.mkdir(parents=True)
        except OSError as error:
            raise InputError(f"output_dir: cannot write to {output_dir} ({error.strerror}). Choose another.") from None
        return folder

    @classmethod
    def find(cls, given: str | os.PathLike[str]) -> "SweepFolder":
        """From a sweep's folder, a file in it, its id under ./sweeps or that id's end, `latest`, or `DIR/latest`."""
        path = Path(given).expanduser()
        for candidate in (path, path.parent if path.is_file() else path, DEFAULT_OUTPUT_DIR / path):
            if (candidate / _JOURNAL).is_file():
                return cls(candidate.resolve())
        if path.name == LATEST:
            output_dir = DEFAULT_OUTPUT_DIR if os.fspath(given) == LATEST else path.parent
            if not (sweeps := cls.all_in(output_dir)):
                raise InputError(f"{given}: there is no sweep in {output_dir}. For another folder, write DIR/latest.")
            return cls(sweeps[-1].path.resolve())
        if len(ending := [each for each in cls.all_in(DEFAULT_OUTPUT_DIR) if each.path.name.endswith(f"-{path}")]) == 1:
            return cls(ending[0].path.resolve())
        nearby = cls.all_in(path) or cls.all_in(DEFAULT_OUTPUT_DIR)
        hint = f" The latest sweep there is {nearby[-1].path}." if nearby else ""
        raise InputError(f"{given} is not a sweep: it has no {_JOURNAL}.{hint}")

    @classmethod
    def find_each(cls, given: Sequence[str]) -> list["SweepFolder"]:
        """Each sweep once, or with none given the latest. It passes over what else `OUTPUT_DIR/*` gives of ours."""
        paths = ((each, Path(each).expanduser()) for each in given)
        sweeps = [each for each, path in paths if not _is_ours_and_no_sweep(path)]
        return list(dict.fromkeys(map(cls.find, sweeps or given or [LATEST])))

    @classmethod
    def for_report(cls, path: Path) -> "SweepFolder":
        """A folder with no journal, for a report alone. It is emptied of an earlier report, and of nothing else."""
        folder = cls(path.expanduser().resolve())
        mark = folder.path / _REPORT_MARK
        try:
            if folder.path.exists() and not mark.exists() and any(folder.path.iterdir()):
                raise InputError(f"{path} holds other files, which a report could replace. Name a new folder.")
            folder.path.mkdir(parents=True, exist_ok=True)
            mark.touch()
            for file in folder.artifacts():
                if file not in (folder.config, folder.results) and file.parent != folder.profiles:
                    file.unlink()
        except OSError as error:
            raise InputError(f"Cannot write to {path} ({error.strerror}). Give another folder with --output.") from None
        return folder

    @classmethod
    def all_in(cls, output_dir: Path) -> list["SweepFolder"]:
        """In the order in which they were started, which copying or resuming them does not change."""
        folders = (cls(journal.parent) for journal in output_dir.glob(f"*/{_JOURNAL}"))
        return sorted(folders, key=lambda folder: (folder._started_ms(), folder.path.name))

    def _started_ms(self) -> int:
        with contextlib.suppress(OSError), self.journal.open("rb") as journal:
            if match := _START_TIME.search(journal.read(_START_TIME_BYTES)):
                return int(match[1])
        return 0

    @property
    def journal(self) -> Path:
        return self.path / _JOURNAL

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def results(self) -> Path:
        return self.path / "results.parquet"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def findings(self) -> Path:
        return self.path / "findings.json"

    @property
    def summary(self) -> Path:
        """Markdown that becomes the description of the MLflow run."""
        return self.path / "summary.md"

    @property
    def profiles(self) -> Path:
        return self.path / "profiles"

    @property
    def mirror_state(self) -> Path:
        return self.path / ".mlflow.json"

    def artifacts(self) -> list[Path]:
        """What MLflow gets a copy of: the sweep's own files, and nothing that a link leads to."""
        files = (file for pattern in _ARTIFACTS for file in self.path.glob(pattern))
        return sorted(file for file in files if file.is_file() and not self._is_linked(file))

    def _is_linked(self, path: Path) -> bool:
        return path.is_symlink() or (path.parent != self.path and path.parent.is_symlink())

    def is_in_use(self) -> bool:
        """Whether a process is running this sweep, or writing its report."""
        try:
            with (self.path / ".lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """Refuses a folder that is in use."""
        with self.writing():
            lock = os.fdopen(os.open(self.path / ".lock", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "w")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another cachesweep is still working on {self.path}. Let it finish first.") from None
            except OSError:
                pass  # Some cluster file systems have no locks.
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Turns a failed write into a message that says how to go on."""
        try:
            yield
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            problem = "the disk is full. Free some space" if is_full else f"{error.strerror}. Fix that"
            raise CachesweepError(f"Cannot write to {self.path}: {problem}, then run: {self.resume_command}") from None

    @property
    def resume_command(self) -> str:
        return shlex.join(["cachesweep", "resume", str(self.path)])

    def write(self, path: Path, content: bytes | str | memoryview) -> None:
        """A reader sees the old file or the new one, never a part."""
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        if path.parent != self.path and path.parent.is_symlink():
            raise InputError(f"{path.parent} is a link, and a sweep writes only inside its folder. Remove it.")
        with self.writing():
            try:
                path.parent.mkdir(exist_ok=True)
                partial.unlink(missing_ok=True)
                partial.write_bytes(content.encode() if isinstance(content, str) else content)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)


def _is_ours_and_no_sweep(path: Path) -> bool:
    is_beside_sweeps = path.name in ("mlflow.db", "mlartifacts", "mlruns", "functions") and path.exists()
    return (is_beside_sweeps or (path / _REPORT_MARK).exists()) and not (path / _JOURNAL).exists()

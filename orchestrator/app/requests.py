"""What passes between the Python API and the process that runs its sweeps, as lines of JSON."""

from dataclasses import dataclass, field

# After this comes a line's Reply. Everything else that the process prints is for the user.
REPLY_MARK = "\0cachesweep reply "


@dataclass(frozen=True)
class Greeting:
    """The first line, sent before there is a sweep, so that slow things can start."""

    overrides: list[str]
    libraries: list[str]


@dataclass(frozen=True)
class Request:
    """One sweep to run. With `is_last`, the process ends after it."""

    overrides: list[str]
    config_dir: str | None
    cwd: str
    callers_gpus: list[str] = field(default_factory=list)
    is_last: bool = False


@dataclass(frozen=True)
class Reply:
    """The sweep's folder, or an error. With neither, the request has to go to a new process."""

    folder: str | None = None
    error: str | None = None
    is_bad_input: bool = False
    is_last: bool = True

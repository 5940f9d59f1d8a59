"""What one compilation takes, and how it is laid out for a compiler."""

import posixpath
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

# Where the compiler says that a mistake in the YAML's names is. Its line numbers count the names.
NAMES_FILE = "cachesweep_names"
SIGNATURE_HEADER = "cachesweep_signature.cuh"
_ABSOLUTE_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*")(/[^"\n]+)', re.MULTILINE)
# Hopper and later have instructions, such as wgmma, that only code for exactly that chip may use.
_FIRST_SPECIFIC_ARCHITECTURE = 90


@dataclass(frozen=True)
class KernelSource:
    """Everything that decides a cubin: the files' text, the kernels wanted, the macros, options and target.

    Paths are relative to the folder of the file `name`, or absolute. Only `files` is read, never the disk.
    """

    name: str
    files: dict[str, str]
    kernels: tuple[str, ...]
    defines: tuple[str, ...]
    compute_capability: int
    options: tuple[str, ...] = ()
    include_paths: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # Those in `__constant__` or `__device__` memory whose symbols are wanted.
    compiler: str | None = None  # By default NVRTC, and nvcc where NVRTC fails.
    undefined: tuple[str, ...] = ()  # The macros that are false, for a message to explain.
    folder: str = ""  # Where the file was, so that a path which leaves that folder finds its way back.

    def __hash__(self) -> int:
        return hash((self.name, self.kernels, self.defines, self.options, self.include_paths))

    @property
    def architecture(self) -> str:
        """The compiler's target, such as `sm_80` or `sm_90a`."""
        return f"sm_{self.compute_capability}" + "a" * (self.compute_capability >= _FIRST_SPECIFIC_ARCHITECTURE)

    @property
    def names(self) -> tuple[str, ...]:
        """The kernels and then the variables whose symbols are wanted."""
        return (*self.kernels, *self.variables)


class Staged(NamedTuple):
    """A source's files in a folder, and the options that both compilers take for them."""

    main: Path
    include_folders: list[Path]
    scratch: Path  # An empty folder.
    options: list[str]


class Build(NamedTuple):
    """What a compiler made."""

    cubin: bytes
    ptx: str
    symbols: list[str]  # Of the addresses that were asked for.


class BuildError(Exception):
    """A compiler's log, with the PTX where it got that far."""

    def __init__(self, log: str, ptx: str = "") -> None:
        super().__init__(log)
        self.log, self.ptx = log, ptx


@cache
def own_source(name: str) -> str:
    """The text of one of the CUDA files in this package."""
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def address_of(name: str) -> str:
    """The C++ expression for a kernel's or variable's address. `scale(float*, int)` picks one of several overloads."""
    if overload := re.fullmatch(r"(.*[\w>])\s*(\([^()]*\))", name, re.DOTALL):
        return f"static_cast<void (*){overload[2]}>(&{overload[1]})"
    return f"&{name}"


def staged(source: KernelSource, folder: Path) -> Staged:
    """Writes a source's files into `folder` for a compiler.

    Each name gets a variable of its pointer type, so that a wrong one is an error on a line of its own.
    """

    def place(path: str) -> Path:
        return folder / "files" / posixpath.normpath(posixpath.join("/", source.folder, path)).lstrip("/")

    def redirected(include: re.Match[str]) -> str:
        return f"{include[1]}{place(include[2])}" if posixpath.normpath(include[2]) in source.files else include[0]

    for path, text in source.files.items():
        place(path).parent.mkdir(parents=True, exist_ok=True)
        # Messages and __FILE__ then hold the user's name for the file, and not the folder's.
        text = _numbered_as(path) + _ABSOLUTE_INCLUDE.sub(redirected, text) + "\n\n"
        if path == source.name:
            text += _numbered_as(SIGNATURE_HEADER) + own_source(SIGNATURE_HEADER) + _numbered_as(NAMES_FILE)
            text += "".join(
                f"__device__ decltype({address_of(name)}) cachesweep_type_{at};\n"
                for at, name in enumerate(source.names)
            )
        place(path).write_text(text, encoding="utf-8")
    options = [f"--gpu-architecture={source.architecture}"]
    # NVIDIA's wheels may be of different releases, which Thrust and CUB refuse although they compile.
    options.append("-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK")
    if not any(option.lstrip("-").startswith("std") for option in source.options):
        options.append("--std=c++17")
    if not {"-G", "--device-debug"} & set(source.options):
        options.append("--generate-line-info")
    (scratch := folder / "build").mkdir()
    return Staged(place(source.name), list(map(place, source.include_paths)), scratch, [*options, *source.options])


def _numbered_as(path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'#line 1 "{escaped}"\n'

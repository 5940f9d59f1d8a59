"""A function's code as it travels to the nodes, and the search for the local modules that it imports."""

import ast
import site
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, resolve_name
from itertools import islice
from pathlib import Path

from pydantic import Field

from orchestrator.model.base import Frozen, digest
from orchestrator.model.errors import InputError

MOST_CODE_BYTES = 64 * 2**20
PYTHON = f"Python {sys.version_info.major}.{sys.version_info.minor}"
_MOST_PACKAGE_FILES = 300
_OWN_PACKAGES = ("cachesweep", "orchestrator")


class Module(Frozen):
    """A source file. Its path is what tracebacks show, and need not exist on a node."""

    path: str
    text: str


class FunctionCode(Frozen):
    """A function and the local modules that it needs: `name` in `module`, or else pickled from a script or notebook."""

    name: str
    module: str | None = None
    modules: dict[str, Module] = {}  # By the name that imports each.
    folders: tuple[str, ...] = ()  # Where those were found.
    pickled: str = Field("", repr=False)  # In base64.
    cells: dict[str, str] = Field({}, repr=False)  # The sources of what was pickled, by file name.
    pickled_fingerprint: str = ""
    pickled_by: str = ""  # Bytecode runs only on the Python that made it.

    def fingerprint(self) -> str:
        """A digest of the code that ignores comments, layout and where the files are."""
        trees = {name: ast.unparse(parsed(module)) for name, module in self.modules.items()}
        return digest(self.name, trees, self.pickled_fingerprint)


def parsed(module: Module) -> ast.Module:
    """A module's syntax tree. Raises InputError with the line of a syntax error."""
    try:
        return ast.parse(module.text, module.path)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{module.path}:{getattr(error, 'lineno', None) or 1}: {error.args[0]}.") from None


def read_module(path: Path) -> Module:
    """Reads a Python file. Raises InputError where it is too large to travel, or cannot be decoded."""
    if path.stat().st_size > MOST_CODE_BYTES:
        raise InputError(f"{path} is larger than the limit of 64 MiB for a function's code.")
    try:
        return Module(path=str(path), text=decode_source(path.read_bytes()))
    except (SyntaxError, UnicodeDecodeError):
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def imported_names(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Every name that the code imports and that may be a module, also from inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= (package.count(".") + 1 if package else 0):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def local_folders() -> list[str]:
    """The folders of sys.path that hold the user's own files, and not installed packages."""
    links = (file for folder in site.getsitepackages() for file in Path(folder).glob("*.pth"))
    editable = {line for file in links for line in file.read_text(errors="replace").splitlines()}
    folders = (Path(each).resolve() for place, each in enumerate(sys.path) if not place or each not in editable)
    standard = Path(ast.__file__).resolve().parent
    return [
        str(folder)
        for folder in dict.fromkeys(folders)
        if folder.is_dir() and not folder.is_relative_to(standard) and not any(folder.glob("*.dist-info"))
    ]


def local_modules(names: Iterable[str], folders: Sequence[str]) -> dict[str, Module]:
    """Those of `names` that are in `folders`, with all that they import from there."""
    modules: dict[str, Module] = {}
    specs: dict[str, ModuleSpec | None] = {}
    pending = list(names)

    def spec_of(name: str) -> ModuleSpec | None:
        if name not in specs:
            parent = name.rpartition(".")[0]
            outer = spec_of(parent) if parent else None
            places = list(outer.submodule_search_locations or ()) if outer else [] if parent else list(folders)
            # By its last part, since a namespace package's own name would be looked up in sys.modules.
            spec = specs[name] = PathFinder.find_spec(name.rpartition(".")[2], places)
            if spec and not parent and _is_library(name, spec):
                specs[name] = None
            elif spec and spec.origin and spec.origin.endswith(".py"):
                modules[name] = read_module(Path(spec.origin))
                pending.extend(imported_names(parsed(modules[name]), name if is_package(modules[name]) else parent))
        return specs[name]

    while pending:
        spec_of(pending.pop())
    return dict(sorted(modules.items()))


def is_package(module: Module) -> bool:
    """Whether a module is a package's `__init__.py`."""
    return Path(module.path).name == "__init__.py"


def _is_library(name: str, spec: ModuleSpec) -> bool:
    """Whether a package stays behind: a large or compiled one has to be on each node, like an installed one."""
    if name in _OWN_PACKAGES or name in sys.stdlib_module_names:
        return True
    if not (spec.origin and spec.submodule_search_locations):
        return False
    files = (file for file in Path(spec.origin).parent.rglob("*") if file.suffix in (".py", ".so"))
    some = list(islice(files, _MOST_PACKAGE_FILES + 1))
    return len(some) > _MOST_PACKAGE_FILES or any(file.suffix == ".so" for file in some)

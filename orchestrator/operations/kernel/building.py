"""What a point compiles: its macros, compiler options and include paths."""

import re
import shlex
from functools import lru_cache

from orchestrator.gpu.source import KernelSource
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator
from orchestrator.operations.kernel.placeholders import filled_in
from orchestrator.operations.kernel.workload import KernelWorkload

# NVRTC takes these only as one word with their value.
_TAKES_NEXT_WORD = ("-Xptxas", "--ptxas-options", "-maxrregcount", "--maxrregcount", "-std", "--std")
_REFUSED = {
    r"-I.*|(-isystem|--system-include|--include-path)(=.*)?": "Use include_paths, whose headers travel to the nodes",
    r"(-include|--pre-include|-optf|--options-file)(=.*)?": "That file would not travel to the nodes",
    r"(-arch|--gpu-architecture|-code|--gpu-code|-gencode|--generate-code)(=.*)?": "The code is built for each GPU",
    r"(-o|--output-file|-c|-ptx|--ptx|-run|--run)(=.*)?": "The output is a cubin",
    r"-dc|--device-c|-dlto|(-rdc|--relocatable-device-code)(=true)?": "One file is compiled, and nothing is linked",
}


def source_of(workload: KernelWorkload, evaluator: Evaluator) -> KernelSource:
    """What to compile for one point, with its macros, options and include paths evaluated."""
    defines, undefined = [], []
    for name, expression in workload.defines.items():
        value = evaluator.value(expression)
        if value is not False or name in workload.zero_when_false:
            defines.append(f"{name}={int(value) if isinstance(value, bool) else value}")
        else:
            undefined.append(name)
    return KernelSource(
        workload.source,
        workload.all_files,
        workload.kernels,
        tuple(defines),
        evaluator.count("compute_capability"),
        _words(" ".join(filled_in(text, evaluator) for text in workload.options)),
        tuple(workload.include_folders[filled_in(text, evaluator)] for text in workload.include_paths),
        workload.variables,
        workload.compiler,
        tuple(undefined),
        workload.folder,
    )


@lru_cache(maxsize=256)
def _words(options: str) -> tuple[str, ...]:
    try:
        typed = iter(shlex.split(options))
    except ValueError as error:
        raise InputError(f"options: '{options}': {error}.") from None
    words = tuple(f"{word}={next(typed, '')}" if word in _TAKES_NEXT_WORD else word for word in typed if word)
    for word in words:
        for pattern, reason in _REFUSED.items():
            if re.fullmatch(pattern, word):
                raise InputError(f"options: leave out {word}. {reason}.")
    return words

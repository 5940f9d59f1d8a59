"""Real cubins of the test kernels, which need no GPU."""

from harness import ROOT

from orchestrator.gpu.compiler import KernelSource, compiled
from orchestrator.gpu.disassembler import Disassembler
from orchestrator.gpu.machine_code import Cubin

CONF = ROOT / "tests" / "gpu" / "conf"


def image_of(compute_capability=90, word="float", text=None):
    files = {"accesses.cu": text or (CONF / "workload" / "accesses.cu").read_text()}
    return compiled(KernelSource("accesses.cu", files, (), (f"WORD={word}",), compute_capability)).cubin


def instructions_in(image, patience_s=120):
    """By kernel."""
    cubin, disassembler = Cubin(memoryview(image)), Disassembler()
    codes = {symbol: cubin.code_of(symbol) for symbol in cubin.symbols}
    disassembler.start(codes.values())
    known = disassembler.finish(patience_s)
    return {symbol: known[code] for symbol, code in codes.items()}

from dataclasses import replace
from types import SimpleNamespace

import pytest

from orchestrator.app.planning import declared_node
from orchestrator.cluster.topology_matrix import TopologyMatrix, read_topology
from orchestrator.model.errors import InputError

MATRIX = """\
\tGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID
GPU0\t X \tNV12\tSYS\tPIX\t0-7,16-23\t0\t\tN/A
GPU1\tNV12\t X \tPHB\tSYS\t\t1\t\tN/A
GPU2\tSYS\tPHB\t X \tSYS\t8-15\tN/A\t\t4
NIC0\tPIX\tSYS\tSYS\t X \t\t\t

Legend:
  X    = Self
"""
EXPECTED = TopologyMatrix(
    links={(0, 1): "NV12", (1, 0): "NV12", (0, 2): "SYS", (2, 0): "SYS", (1, 2): "PHB", (2, 1): "PHB"},
    numa={0: 0, 1: 1, 2: None},
    cpus={0: "0-7,16-23", 1: None, 2: "8-15"},
)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "topo.txt").write_bytes(text.encode(encoding))
        return read_topology(tmp_path / "topo.txt")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "pasted",
    [
        MATRIX.expandtabs(),
        MATRIX.replace("\t", " "),
        MATRIX.replace("\t", " | "),
        MATRIX.lower().replace("\n", "\r\n"),
        MATRIX.replace("\tGPU0", "\t\x1b[4mGPU0").replace("ID\n", "ID\x1b[0m\n"),
        MATRIX.replace("\tGPU0", "\t[4mGPU0").replace("ID\n", "ID[0m\n"),
        f"me@gpu0:~$ nvidia-smi topo -m\n{MATRIX}\tGPU0\tGPU1\nGPU0\tX\tOK\nGPU1\tOK\tX\n",
    ],
    ids=["spaces", "collapsed", "markdown", "lower-crlf", "colour", "colour-no-escape", "prompt-and-p2p"],
)
def test_as_people_paste_it(read, pasted, encoding):
    assert read(pasted, encoding) == EXPECTED


def test_one_gpu_with_no_numa_column(read):
    assert read("\tGPU0\tCPU Affinity\nGPU0\t X \t0-3\n") == TopologyMatrix({}, {0: None}, {0: "0-3"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MATRIX[: MATRIX.index("GPU2\tSYS")], "truncated: GPU2 has no row"),
        (MATRIX[: MATRIX.index("PHB\t X")], "truncated: GPU2 has 1 of 3"),
        (MATRIX.replace("GPU1\tNV12", "GPU1\tNV4"), "asymmetric: GPU0 to GPU1 is NV12"),
        (MATRIX.replace("PHB", "WAT"), "GPU1 to GPU2 is 'WAT'"),
        (MATRIX.partition("\n")[2], "no line of column titles"),
        ("\tGPU0\tGPU1\nGPU0\tX\tOK\nGPU1\tOK\tX\n", "-p2p"),
        (MATRIX + "\tGPU0\tGPU1\nGPU0\tX\tCNS\n", "truncated: GPU1 has no row"),
        (MATRIX + MATRIX.replace("NV12", "NV4"), "two matrices that differ"),
    ],
)
def test_a_bad_matrix_names_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def p2p(status, command=""):
    return f"{command}\n \tGPU0\tGPU1\tGPU2\n GPU0\tX\tOK\t{status}\n GPU1\tOK\tX\tOK\n GPU2\t{status}\tOK\tX\n"


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        (MATRIX + p2p("CNS"), True),
        (p2p("GNS") + MATRIX, True),
        (MATRIX + p2p("OK", "$ nvidia-smi topo -p2p r") + p2p("NS", "$ nvidia-smi topo -p2p w"), True),
        ("".join(f"0: {line}\n" for line in f"GPU0 and GPU2 fail:\n{MATRIX}{p2p('TNS')}".splitlines()), True),
        (MATRIX + p2p("U"), False),
        (MATRIX + p2p("NS", "$ nvidia-smi topo -p2p n"), False),
        (MATRIX + p2p("OK") + p2p("NS"), False),
    ],
)
def test_peer_access_comes_from_the_p2p_matrix(read, text, refused):
    assert read(text) == replace(EXPECTED, no_peer_access=frozenset({(0, 2), (2, 0)} if refused else ()))


@pytest.mark.parametrize(("command", "lacks"), [("", "peer_access"), ("$ nvidia-smi topo -p2p a", "native_atomics")])
def test_a_declared_cluster_lacks_what_the_p2p_matrix_refuses(tmp_path, command, lacks):
    (tmp_path / "topo.txt").write_text(MATRIX + p2p("CNS", command))
    gpu = {"l2": "50MiB", "memory": "80GiB", "sms": 132, "compute_capability": 90}
    node = declared_node(SimpleNamespace(topology=tmp_path / "topo.txt", gpu=SimpleNamespace(**gpu)))
    assert {(link.accessor, link.owner) for link in node.links if not getattr(link, lacks)} == {(0, 2), (2, 0)}

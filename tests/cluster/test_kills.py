import pytest
from chaos import chaos


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with chaos(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.mark.parametrize(
    ("seed", "faults"),
    [(1, ["driver", "worker", "node"]), (2, ["agent", "mlflow", "freeze"])],
)
def test_after_resume_every_point_is_everywhere_once(running, tmp_path, seed, faults):
    assert running.sweep_through(faults, seed, tmp_path) == faults

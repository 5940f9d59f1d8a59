import pytest

from orchestrator.cli.main import dispatch
from orchestrator.explain.explanation import explain


@pytest.fixture
def saved(tmp_path):
    def saved(content, name):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


@pytest.fixture
def explained(saved):
    def explained(content, name="question.txt"):
        return explain(saved(content, name))

    return explained


@pytest.fixture
def shown(tmp_path, capsys):
    def shown(text):
        (tmp_path / "question.txt").write_text(text)
        assert dispatch(["explain", str(tmp_path / "question.txt")]) == 0
        return " ".join(capsys.readouterr().out.split())

    return shown

"""Servers and databases that have rules of their own, each played by a gateway in front of a real MLflow."""

import contextlib
import itertools
import json
import socket
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import MlflowServer, assert_each_point_once, runs_of
from made_sweeps import READS, made_folder, reviewed

from orchestrator.model.errors import InputError
from orchestrator.tracking.client import connect, resolve_uri
from orchestrator.tracking.uploader import Uploader


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = MlflowServer(tmp_path_factory.mktemp("server"))
    try:
        yield server.start()
    finally:
        server.stop()


@contextlib.contextmanager
def gateway(server, refusal):
    """`refusal(path, body)` gives a status and a body, or None to pass the request on."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, content = refusal(self.path, body) or self.passed_on(body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def passed_on(self, body):
            with contextlib.closing(HTTPConnection("127.0.0.1", server.port)) as connection:
                connection.request(self.command, self.path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                return response.status, response.read()

        do_GET = do_POST = do_PUT = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{front.server_port}"
        finally:
            front.shutdown()


def uploaded(output_dir, uri):
    folder = reviewed(made_folder(output_dir, *READS, "grid.stride=[1,2]", "grid.footprint=1MiB..8MiB:60"))
    uploader = Uploader()
    uploader.follow(folder, uri, "cachesweep")
    upload = uploader.wait()
    assert upload.error is None
    return folder.path, upload


def test_a_server_that_turns_every_request_away_once_gets_the_sweep_once(server, tmp_path):
    seen, bodies = set(), itertools.cycle([b"", b'{"message": "API rate limit exceeded"}', b"<h1>Slow down</h1>"])

    def refusal(*request):
        if request not in seen:
            seen.add(request)
            # Closing a run names the time, so no two such requests are alike.
            return (429, next(bodies)) if "runs/update" not in request[0] or len(seen) % 2 else None
        return None

    with gateway(server, refusal) as uri:
        folder, _ = uploaded(tmp_path, uri)
        assert_each_point_once(folder, 120, server.uri)
        client, parent, _ = runs_of(folder, server.uri)
        assert "report.html" in {each.path for each in client.list_artifacts(parent.info.run_id)}


def test_databricks_gets_a_path_for_a_name_and_a_link_of_its_own(server, tmp_path, monkeypatch):
    client = connect(server.uri)

    def refusal(path, body):
        if not path.endswith("experiments/create"):
            return None
        if not (name := json.loads(body)["name"]).startswith("/"):
            return 400, b'{"error_code": "INVALID_PARAMETER_VALUE", "message": "Not an absolute path."}'
        return 200, json.dumps({"experiment_id": client.create_experiment(name, str(tmp_path / "dbfs"))}).encode()

    with gateway(server, refusal) as host:
        monkeypatch.setenv("DATABRICKS_HOST", host)
        monkeypatch.setenv("DATABRICKS_TOKEN", "made-up")
        folder, upload = uploaded(tmp_path, "databricks")
    assert_each_point_once(folder, 120, server.uri)
    assert client.get_experiment(upload.experiment_id).name == "/Shared/cachesweep"
    assert upload.link == f"{host}/ml/experiments/{upload.experiment_id}/runs/{upload.run_id}"


@pytest.mark.parametrize("scheme", ["postgresql", "postgres"])
def test_postgresql_has_its_driver(scheme, tmp_path, monkeypatch):
    monkeypatch.setattr("mlflow.store.db.utils.MAX_RETRY_COUNT", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = resolve_uri(f"{scheme}://me@127.0.0.1:{closed.getsockname()[1]}/runs", tmp_path)
        with pytest.raises(Exception, match="Connection refused"):
            connect(uri)


def test_a_missing_driver_is_named():
    with pytest.raises(InputError, match="its driver, MySQLdb, is not installed"):
        connect("mysql://me@127.0.0.1/runs")

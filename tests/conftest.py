import os
import shutil
from pathlib import Path

import pytest

from orchestrator.cluster.connection import QUIET as QUIET_RAY
from orchestrator.cluster.nodes import resolve_kind
from orchestrator.model.sweep import ClusterSettings
from orchestrator.tracking.client import QUIET as QUIET_MLFLOW

os.environ.update(QUIET_RAY | QUIET_MLFLOW)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
for inherited in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(inherited, None)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session", autouse=True)
def _own_gpu_locks(tmp_path_factory):
    """Stand-ins have the same UUIDs in every test process. A real GPU is the machine's."""
    if resolve_kind(ClusterSettings(kind="auto")) != "local":
        os.environ["CACHESWEEP_LOCK_DIR"] = str(tmp_path_factory.mktemp("locks"))


def pytest_runtest_setup(item):
    has_driver = resolve_kind(ClusterSettings(kind="auto")) == "local"
    if item.get_closest_marker("gpu") and not has_driver:
        pytest.skip("needs an NVIDIA GPU, and this machine has no NVIDIA driver")
    if item.get_closest_marker("no_gpu") and has_driver:
        pytest.skip("needs a machine with no NVIDIA driver")


_OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--no-first-run", *_OFFLINE])


@pytest.fixture
def page(browser):
    """In a fresh profile."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        yield context.new_page()

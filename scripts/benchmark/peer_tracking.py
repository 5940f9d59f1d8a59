"""Points that do nothing, tracked in MLflow with 15 params and 40 metrics each, in two usual ways.

peer_tracking.py --multirun hydra/launcher=ray +point=range(1000)    a Hydra job a point
peer_tracking.py by-hand 1000                                        actors, one log_batch a run, WAL
"""

import contextlib
import sqlite3
import sys
from pathlib import Path
from typing import Any

URI = f"sqlite:///{Path('mlflow.db').resolve()}"


def measure(point: int) -> tuple[dict[str, str], dict[str, float]]:
    return {f"param{i}": str(point + i) for i in range(15)}, {f"metric{i}": float(point * i) for i in range(40)}


def hydra_job(config: Any) -> None:
    import mlflow

    mlflow.set_tracking_uri(URI)
    params, metrics = measure(config.point)
    with mlflow.start_run():
        mlflow.log_params(params)
        mlflow.log_metrics(metrics)


def with_hydra() -> None:
    import hydra
    from mlflow import MlflowClient

    MlflowClient(URI)  # Jobs that create the store together crash.
    hydra.main(version_base="1.3", config_path=None)(hydra_job)()


def by_hand(points: int) -> None:
    import ray
    from hydra import compose, initialize
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    with initialize(version_base="1.3", config_path=None):
        config = compose(overrides=[f"+points={points}"])
    ray.init(address="local", include_dashboard=False)
    client = MlflowClient(URI)
    with contextlib.closing(sqlite3.connect("mlflow.db")) as store:
        store.execute("PRAGMA journal_mode=WAL")
    actors = [ray.remote(type("Actor", (), {"measure": lambda _, point: measure(point)})).remote() for _ in range(2)]
    for ref in [actors[point % 2].measure.remote(point) for point in range(config.points)]:
        params, metrics = ray.get(ref)
        run = client.create_run("0").info.run_id
        client.log_batch(
            run, [Metric(*each, 0, 0) for each in metrics.items()], [Param(*each) for each in params.items()]
        )
        client.set_terminated(run)


if __name__ == "__main__":
    by_hand(int(sys.argv[2])) if sys.argv[1] == "by-hand" else with_hydra()

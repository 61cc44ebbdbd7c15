"""Grids, bootstraps and studies on a real Dask cluster of worker processes on loopback."""

import os
import threading
import time

import joblib
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import bayesmix as bm
from bayesmix.cli import main

DATA = bm.datasets.load("carcinoma")


def grid():
    return bm.compare(bm.LCA.grid(3), DATA, tests=["blrt"], replicates=19, seed=1, starts=10, chains=2, draws=200).table


def study():
    levels = {"n": [250], "n_classes": [2, 3], "true_items": [10], "masking_items": [5], "error": [0.2]}
    return bm.simulate.study(**levels, methods=["lca_bic", "oracle"], replications=4).rows


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_grid_and_its_bootstrap_equal_the_local_run(client):
    local, before = grid(), tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(grid(), local, check_exact=True)
    assert tasks_run(client) - before >= 3 + 2 * 19


def test_a_plan_of_sizes_equals_the_local_run(client):
    plan = {"shares": [0.6, 0.4], "probabilities": [[0.9] * 5, [0.1] * 5], "sizes": [100], "datasets": 2}
    local, before = bm.power(**plan, method="em", n_jobs=1).rows, tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(bm.power(**plan, method="em").rows, local, check_exact=True)
    assert tasks_run(client) - before >= 2


def test_the_command_line_uses_a_scheduler(client, capsys):
    arguments, before = ["lca", "carcinoma", "--method", "em", "--max-classes", "3"], tasks_run(client)
    assert main([*arguments, "--scheduler", client.scheduler.address]) == 0
    remote = capsys.readouterr().out
    assert tasks_run(client) - before >= 3
    assert main(arguments) == 0 and capsys.readouterr().out == remote


def test_results_survive_a_worker_killed_midway(client):
    with joblib.parallel_config(backend="sequential"):
        local = study()
    pids, before, killed, finished = client.run(os.getpid), tasks_run(client), [], threading.Event()

    def kill_a_busy_worker():
        while not (killed or finished.is_set()):
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if busy and tasks_run(client) > before:
                os.kill(pids[busy[0]], 9)
                killed.append(busy[0])
            time.sleep(0.01)

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    try:
        with joblib.parallel_config(backend="dask"):
            remote = study()
    finally:
        finished.set()
        killer.join()
    assert killed
    pd.testing.assert_frame_equal(remote, local, check_exact=True)

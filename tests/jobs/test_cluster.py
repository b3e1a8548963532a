"""`askwise run --scheduler`, on a real cluster of local processes."""

import os
import signal
import socket

import distributed
import pandas as pd
import pytest
from problems import clinic

from askwise.jobs import cluster as jobs

pytestmark = pytest.mark.slow
POLICY = ("--order", "random", "--budget", 12, "--keep", "id")
PARTS = 30


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        yield cluster.get_client()


@pytest.fixture(scope="module")
def folder(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    fitted("tree").save(folder / "model")
    X = clinic(20 * PARTS, seed=3, empty=0.1)[0].assign(id=range(20 * PARTS))
    X.loc[[30, 500], "pain"] = "burning"
    X.to_csv(folder / "cases.csv", index=False)
    (folder / "parts").mkdir()
    for part in range(PARTS):
        X[20 * part : 20 * part + 20].to_parquet(folder / "parts" / f"part.{part}.parquet")
    return folder


@pytest.fixture
def run(command, folder, tmp_path):
    def run(data, *more):
        code, _, err = command(
            "run", folder / "model", folder / data, "-o", tmp_path / "out.csv", *POLICY, *more
        )
        assert code == 0 and err.count("Warning: A category") == 1, err
        return pd.read_csv(tmp_path / "out.csv")

    return run


@pytest.mark.parametrize("data", ["parts", "cases.csv"])
def test_a_cluster_gives_the_result_of_one_process(data, client, run):
    spread = run(data, "--scheduler", client.scheduler.address)
    assert spread.id.tolist() == list(range(20 * PARTS))
    pd.testing.assert_frame_equal(spread, run(data), check_exact=True)
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if name.startswith("askwise")]


def test_missing_codes_count_on_a_cluster_too(client, run):
    coded = ("--missing", "pain=dull")
    spread = run("parts", *coded, "--scheduler", client.scheduler.address)
    pd.testing.assert_frame_equal(spread, run("cases.csv", *coded), check_exact=True)
    assert not spread.equals(run("parts"))


def test_the_model_is_sent_once_and_a_killed_worker_changes_nothing(client, run, monkeypatch):
    expected, in_order, pickled = run("parts"), jobs.in_order, []
    victim = min(client.run(os.getpid).values())

    def killing(futures, ahead):
        for number, result in enumerate(in_order(futures, ahead)):
            if number == 3:
                os.kill(victim, signal.SIGKILL)
            yield result

    monkeypatch.setattr(jobs, "in_order", killing)
    monkeypatch.setattr(
        jobs.ReplayJob, "__getstate__", lambda job: pickled.append(1) or vars(job), raising=False
    )
    pd.testing.assert_frame_equal(
        run("parts", "--scheduler", client.scheduler.address), expected, check_exact=True
    )
    assert victim not in client.run(os.getpid).values()
    assert len(pickled) == 1


def test_a_mistake_on_a_worker_gets_its_own_message(client, command, folder, tmp_path):
    clinic(5)[0].assign(age="old").to_parquet(tmp_path / "cases.parquet")
    more = ("-o", tmp_path / "out.csv", "--scheduler", client.scheduler.address)
    code, _, err = command("run", folder / "model", tmp_path / "cases.parquet", *more)
    assert code == 2 and "'age' takes a number" in err and not (tmp_path / "out.csv").exists()


def test_no_scheduler_at_the_address(command, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        more = ("-o", tmp_path / "out.csv", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        code, _, err = command("run", folder / "model", folder / "parts", *more)
    assert code == 2 and "No Dask scheduler answers" in err

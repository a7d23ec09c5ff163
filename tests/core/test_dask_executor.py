"""A real scheduler and worker processes on loopback give the results of one machine."""

import os
import signal
import socket

import polars as pl
import pytest

import troth
from tests.support.contracts import (
    METHOD_CASES,
    SAMPLE_COMPARISONS,
    assert_identical_tables,
)
from tests.support.notes_downloads import simulate_notes_download, write_notes_download
from tests.support.samples import sample_claims, sample_votes
from troth.core import dask_executor
from troth.core.progress import use_progress_listener
from troth.pairwise.methods.registry import METHODS

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("case", METHOD_CASES, ids=lambda case: f"{case.method}-{case.kind}")
def test_every_method_gives_the_same_result(case, client, small_shards):
    data = case.sample_input()
    assert_identical_tables(
        case.run_method(data, max_iter=3), case.run_method(data, max_iter=3, cluster=client)
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_leaderboard_gives_the_same_result(method, client, small_shards):
    assert_identical_tables(
        *(troth.leaderboard(SAMPLE_COMPARISONS, method, 3, cluster=cluster) for cluster in (None, client))
    )


def test_a_community_notes_download_gives_the_same_result(client, small_shards, tmp_path):
    download = write_notes_download(tmp_path, simulate_notes_download())
    assert_identical_tables(
        *(troth.rank(download, "community-notes", max_iter=3, cluster=cluster) for cluster in (None, client))
    )


def test_workers_read_files_and_remove_repeats_across_them(client, small_shards, tmp_path):
    claims = sample_claims()
    claims[:400].write_csv(tmp_path / "a.csv")
    claims[300:].write_csv(tmp_path / "b.csv")
    remote = troth.resolve(tmp_path, "voting", cluster=client.scheduler.address)
    assert remote.summary["merged"] == {"repeated row": 100}
    assert_identical_tables(troth.resolve(claims, "voting"), remote)


def test_a_worker_killed_mid_fit_does_not_affect_results(client, small_shards, tmp_path):
    votes = sample_votes()
    for number, chunk in enumerate(votes.iter_slices(1000)):
        chunk.write_csv(tmp_path / f"{number}.csv")
    killed = []

    def kill_most_loaded_worker(stage, done, total):
        if stage == "Fitting" and done == 3 and not killed:
            keys_by_worker = client.has_what()
            killed.append(
                client.run(os.getpid)[max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))]
            )
            os.kill(killed[0], signal.SIGKILL)

    with use_progress_listener(kill_most_loaded_worker):
        remote = troth.rank(tmp_path, "intercept", cluster=client)
    assert killed
    assert_identical_tables(troth.rank(tmp_path, "intercept"), remote)


@pytest.mark.parametrize(
    ("change", "message"),
    [("sys.modules['troth'] = None", "cannot import troth"), ("troth.__version__ = '0.0'", "has troth 0.0")],
)
def test_a_worker_without_this_troth_is_named(client, change, message):
    worker_address = next(iter(client.nthreads()))
    client.run(
        exec,
        f"import sys, troth; sys.saved_troth = troth, troth.__version__; {change}",
        {},
        workers=[worker_address],
    )
    try:
        with pytest.raises(troth.ClusterError, match=f"worker at {worker_address} {message}"):
            troth.rank(sample_votes(), "mean", cluster=client)
    finally:
        undo = "import sys; sys.modules['troth'], sys.saved_troth[0].__version__ = sys.saved_troth"
        client.run(exec, undo, {}, workers=[worker_address])


def test_an_unreachable_scheduler_gets_a_clear_error(monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as bound_socket:  # our own port, bound but not listening
        bound_socket.bind(("127.0.0.1", 0))
        with pytest.raises(troth.ClusterError, match="Cannot reach"):
            troth.rank(sample_votes(), cluster=f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}")


@pytest.mark.parametrize(("lost_nodes", "message"), [("workers", "no workers"), ("scheduler", "was lost")])
def test_a_cluster_that_disconnects_mid_fit_gets_a_clear_error(monkeypatch, lost_nodes, message):
    monkeypatch.setattr(dask_executor, "WORKER_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 2)
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **addresses) as cluster:

        def remove_nodes(stage, done, total):
            if stage == "Fitting" and done == 2:
                cluster.scale(0) if lost_nodes == "workers" else cluster.close()

        with use_progress_listener(remove_nodes), pytest.raises(troth.ClusterError, match=message):
            troth.rank(sample_votes(), "intercept", max_iter=10_000, tol=0, cluster=cluster.scheduler_address)


@pytest.mark.parametrize("kind", ["ratings", "open", "numbers"])
def test_known_answers_give_the_same_result(kind, client, small_shards):
    claims = sample_claims(kind)
    known = dict(claims.unique("object", keep="first", maintain_order=True).drop("source").head(30).rows())
    assert_identical_tables(
        *(troth.resolve(claims, "auto", kind, known, 3, cluster=cluster) for cluster in (None, client))
    )


def test_a_brigade_is_discounted_identically(client, small_shards):
    votes = troth.simulate("brigade-mimic", voters=400, items=200).votes
    local, remote = (troth.rank(votes, cluster=cluster) for cluster in (None, client))
    assert local.summary["brigades"] == 1
    assert_identical_tables(local, remote)


def test_ignored_dislikes_give_the_same_result(client, small_shards):
    votes = sample_votes().filter((pl.col("vote") > 0) | (pl.int_range(pl.len()) % 10 == 0))
    local, remote = (troth.rank(votes, cluster=cluster) for cluster in (None, client))
    assert local.summary["down_rate"] < 0.5
    assert_identical_tables(local, remote)

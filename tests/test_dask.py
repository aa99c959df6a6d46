"""The jobs on a real local cluster equal the local ones."""

import os
import signal

import networkx as nx
import numpy as np
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin
from pictures import walk
from test_colmap import content

import homolog

GRAPHS = [homolog.Graph(nx.gnm_random_graph(4 + k % 5, 7, seed=k)) for k in range(40)]


class Killer(SchedulerPlugin):
    """Kills a worker without warning, once so many tasks of a job are done."""

    def __init__(self, victims, after):
        self.victims, self.left = victims, after

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if finish == "memory" and "one_thread" in str(key):
            self.left -= 1
            if self.left == 0:
                os.kill(self.victims[worker], signal.SIGKILL)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture(params=["whole", "losing a worker"])
def client(cluster, request):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        killer = Killer(client.run(os.getpid), -1 if request.param == "whole" else 5)
        cluster.scheduler.add_plugin(killer, name="killer")
        yield client
        cluster.scheduler.remove_plugin("killer")
        assert killer.left < 0


def test_distances(client):
    options = {"costs": {"node_insert": 0.5}, "bounds": True}
    found = homolog.dask.distances(client, GRAPHS[:13], GRAPHS, **options)
    np.testing.assert_array_equal(found, homolog.distances(GRAPHS[:13], GRAPHS, **options))
    assert homolog.dask.distances(client, [], GRAPHS).shape == (0, 40)


def test_match_pairs(client, tmp_path):
    pairs = [(a, b) for a in GRAPHS[:3] for b in GRAPHS[:4]]
    for found, pair in zip(homolog.dask.match_pairs(client, pairs, seed=1), pairs, strict=True):
        wanted = homolog.match(*pair, seed=1)
        assert (found.mapping, list(found.confidence)) == (wanted.mapping, list(wanted.confidence))
    a, b = (homolog.extract(path) for path in sorted(walk(tmp_path, 2).iterdir()))
    b.save(tmp_path / "b.npz")
    model = homolog.nn.SuperGlue.load()
    for options in ({"model": model}, {"matcher": model}):
        [found] = homolog.dask.match_pairs(client, [(a, tmp_path / "b.npz")], **options)
        assert found.mapping == model.match(a, b).mapping


def test_build_index(client, tmp_path):
    graphs, model = GRAPHS * 100, homolog.nn.GMN(cross_attention=False)
    homolog.dask.build_index(client, graphs, model=model).save(tmp_path / "spread")
    homolog.Index.build(graphs, model=model).save(tmp_path / "local")
    assert (tmp_path / "spread").read_bytes() == (tmp_path / "local").read_bytes()


def test_match_collection(client, tmp_path):
    folder = walk(tmp_path / "photos", 6)
    (folder / "empty.jpg").touch()
    for name in ("spread.db", "local.db"):
        homolog.match_collection([folder / "0.png", folder / "1.png"], colmap=tmp_path / name)
    with pytest.warns(UserWarning, match="empty.jpg"):
        found = homolog.dask.match_collection(client, folder, colmap=tmp_path / "spread.db")
        wanted = homolog.match_collection(folder, colmap=tmp_path / "local.db")
    assert (found.skipped, found.matched) == (wanted.skipped, 14)
    assert content(found.database) == content(wanted.database)

"""The GPU equals the CPU. scripts/test-gpu makes the build that these need."""

import os
import pickle
import subprocess
import warnings

import networkx as nx
import numpy as np
import pytest
from conftest import COMMAND
from pictures import photograph
from test_cie import example
from test_lightglue import DATA, IMAGES, SMALL
from test_superglue import PAIR, THEIRS

import homolog
from homolog import Graph, InputError
from homolog.nn import CIE, GMN, ChebNet, LightGlue, SuperGlue

pytestmark = pytest.mark.filterwarnings("ignore:the GPU .* is imitated", "error:this job has no")
RNG = np.random.default_rng(0)
GRAPHS = [Graph(nx.gnm_random_graph(1 + k, 2 * k, seed=k)) for k in range(8)]


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=1e-3 * max(np.abs(wanted).max(initial=0), 1e-3))


def assert_same_matches(found, wanted):
    assert len(wanted) > 0
    np.testing.assert_array_equal(found.pairs, wanted.pairs)
    assert_close(found.confidence, wanted.confidence)


def assert_same_gradients(model, *examples, **options):
    """One step of plain descent moves each weight by its gradient. Returns the CPU's model."""
    model.fit(*examples, steps=2, **options)
    plain = {"optimizer": "sgd", "momentum": 0, "clip": None, "schedule": "constant"}
    plain |= {"steps": 1, "learning_rate": 0.01, "weight_decay": 0}
    twin, before = pickle.loads(pickle.dumps(model)).to("gpu"), model.state_dict()
    assert_close(*(own.fit(*examples, **plain, **options).loss for own in (twin, model)))
    found, wanted = (
        np.concatenate([(before[name] - after).ravel() for name, after in own.state_dict().items()])
        for own in (twin, model)
    )
    assert abs(wanted).max() > 1e-5
    np.testing.assert_allclose(found, wanted, atol=1e-3 * abs(wanted).max() + 2e-7)
    return model


@pytest.mark.parametrize(
    "options", [{}, {"layer": "cie2", "partial": True}, {"layer": "chebyshev"}]
)
def test_cie(gpu, options):
    examples = [example(0, 5), example(1, 6, (1, 0))]
    model = assert_same_gradients(CIE(8, 8, **options), examples)
    assert_close(*(model.soft_matching(*examples[1][:2], device=own) for own in ("gpu", "cpu")))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cross_attention": False, "aggregation": "max"},
        {"aggregation": "attention", "update": "mlp"},
    ],
)
def test_gmn(gpu, options):
    model = assert_same_gradients(GMN(width=8, rounds=2, **options), GRAPHS, "aabbaabb")
    pairs = [(GRAPHS[0], GRAPHS[5]), (GRAPHS[7], GRAPHS[3]), (Graph.from_edges([], n=0), GRAPHS[2])]
    assert_close(*(model.similarity(pairs, device=own) for own in ("gpu", "cpu")))


@pytest.mark.parametrize("task", ["signals", "nodes", "graphs"])
def test_chebnet(gpu, task):
    x = {"signals": RNG.random((8, 20)), "nodes": RNG.random((20, 3)), "graphs": GRAPHS}[task]
    model = ChebNet(
        None if task == "graphs" else Graph.grid(4, 5), task=task, channels=[4, 4], order=3
    )
    assert_same_gradients(model, x, np.arange(len(x)) % 2)
    assert_close(*(model.predict_proba(x, device=own) for own in ("gpu", "cpu")))


def test_superglue(gpu):
    assert_same_matches(
        *(SuperGlue.load(THEIRS, device=own).match(*PAIR) for own in ("gpu", "cpu"))
    )
    a, b = (homolog.extract(photograph()[:, k:], max_keypoints=60) for k in (0, 30))
    wanted = homolog.match_features(a, b)
    assert_same_matches(homolog.match_features(a, b, device="gpu"), wanted)
    assert_same_gradients(SuperGlue(geometry_blocks=1), [(a, b, wanted.pairs)])


def test_lightglue(gpu, published):
    small = LightGlue(DATA / "lightglue" / "small.pth")
    assert_same_matches(*(small.match(*SMALL, 0, device=own) for own in ("gpu", "cpu")))
    options = {
        "extractor": published / "aliked-n16.pth",
        "matcher": published / "aliked_lightglue.pth",
    }
    options["max_keypoints"] = 60
    assert_same_matches(
        *(homolog.match_images(*IMAGES, **options, device=own) for own in ("gpu", "cpu"))
    )


def test_adam_and_checkpoints(gpu, tmp_path):
    x, models = (
        RNG.random((8, 20)),
        [ChebNet(Graph.grid(4, 5), channels=[4], order=2) for _ in "abc"],
    )
    options = {"steps": 5, "checkpoint": tmp_path / "run"}
    wanted = models[0].fit(x, np.arange(8) % 2, steps=5).loss
    assert_close(models[1].fit(x, np.arange(8) % 2, device="gpu", **options).loss, wanted)
    models[2].fit(x, np.arange(8) % 2, **options)
    assert_close(models[2].predict_proba(x), models[0].predict_proba(x))


@pytest.mark.parametrize("options", [{}, {"tol": 0, "max_iter": 14}, {"dustbin": 1e9 + 0.3}])
def test_sinkhorn(gpu, options):
    cost, a = 1e9 + RNG.random((30, 41)), RNG.random(30) * (np.arange(30) > 0)
    cost[RNG.random(cost.shape) < 0.2] = np.inf
    found, wanted = (
        homolog.sinkhorn(cost, a, reg=0.02, device=own, **options) for own in ("gpu", "cpu")
    )
    assert_close(found.plan, wanted.plan)
    assert found.status == wanted.status


@pytest.mark.parametrize("density", [0.08, 0.5])
def test_softassign(gpu, density):
    a, order = (RNG.random((50, 50)) < density) * 1.0, RNG.permutation(50)[:47]
    options = {"method": "softassign", "seeds": {int(order[k]): k for k in range(6)}}
    found, wanted = (
        homolog.match(a, a[order][:, order], device=own, **options) for own in ("gpu", "cpu")
    )
    assert found.mapping == wanted.mapping == dict(zip(order, range(47), strict=True))


def test_chebyshev_filter(gpu):
    x, theta = RNG.normal(size=(2, 8, 3)), RNG.normal(size=(6, 3, 5))
    assert_close(
        *(homolog.chebyshev_filter(GRAPHS[7], x, theta, device=own) for own in ("gpu", "cpu"))
    )


def test_work_on_the_cpu_is_never_silent(gpu):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        homolog.match(GRAPHS[7], GRAPHS[7], method="rrwm", device="gpu")
    assert "ran on the CPU" in str(caught[0].message)


def test_an_absent_gpu_is_refused(tmp_path):
    (tmp_path / "cost.csv").write_text("1,2\n2,1\n")
    hidden = os.environ | {"CUBECL_WGPU_DEFAULT_DEVICE": "DiscreteGpu(99)"}
    command = [COMMAND, "assign", tmp_path / "cost.csv", "--device", "gpu"]
    done = subprocess.run(command, capture_output=True, text=True, env=hidden)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no GPU was found" in done.stderr or "this build of homolog cannot" in done.stderr
    with pytest.raises(InputError, match="device.*cuda"):
        CIE(3, device="cuda")


def test_gradients_over_thousands_of_rows(gpu):
    graphs = [Graph(nx.gnm_random_graph(n, n, seed=n)) for n in (2100, 2301, 2200, 2400)]
    model = GMN(
        width=4, out_features=4, rounds=1, structure=False, cross_attention=False, loss="logistic"
    )
    assert_same_gradients(model, graphs, "aabb", batch_size=2)


def test_the_command_trains_there(gpu, run, tmp_path):
    np.save(tmp_path / "x.npy", RNG.random((8, 4, 5)))
    np.save(tmp_path / "y.npy", np.arange(8) % 2)
    data = ["x.npy", "--labels", "y.npy"]
    run("train", "chebnet", *data, "--set", "order=2", "--steps", "2", "-o", "m", "--device", "gpu")
    assert run("eval", "m", *data, "--device", "gpu") == run("eval", "m", *data)

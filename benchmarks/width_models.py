"""The cases of `width` for photographs and models, and the costs of starting."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import scipy.optimize
import scipy.sparse

import homolog
import tasks
import width
from networks import DATA
from timing import Table, compared, race, run_command, run_process
from width import Case
from width_solvers import write_collection


def photographs(folder: Path) -> Iterator[Case]:
    import cv2
    from PIL import Image

    from photos import adalam, opencv_sift

    def theirs(path: Path) -> Any:
        """Reduced to our working size, by the decoder where that is enough."""
        is_large = max(Image.open(path).size) >= 3200
        grey = cv2.imread(path, cv2.IMREAD_REDUCED_GRAYSCALE_2 if is_large else 0)
        if (factor := 1600 / max(grey.shape)) < 1:
            grey = cv2.resize(grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        return opencv_sift(grey)

    sources = [Image.open(DATA / "oxford" / "trees" / f"img{k}.png") for k in (1, 2)]
    for size in [(160, 120), (1280, 960), (4000, 3000)]:
        files, name = [folder / f"{side}.jpg" for side in "ab"], "{:,} × {:,}".format(*size)
        for file, source in zip(files, sources, strict=True):
            source.convert("RGB").resize(size).save(file, quality=92)
        command = ["extract", files[0], "-o", folder / "a.npz"]
        ours, others = partial(homolog.extract, files[0]), {"OpenCV": partial(theirs, files[0])}
        yield Case(f"extract, a JPEG of {name}", ours, others, command[:2], command)
        pair = [homolog.extract(file) for file in files]
        runs = ["match-images", *saved(folder, pair)]
        match, others = partial(homolog.match_features, *pair), {"AdaLAM": partial(adalam, *pair)}
        yield Case(f"match-images, its {len(pair[0]):,} keypoints", match, others, runs)


def saved(folder: Path, pair: Any) -> list[Path]:
    for side, features in zip("ab", pair, strict=True):
        features.save(folder / f"{side}.npz")
    return [folder / f"{side}.npz" for side in "ab"]


def matchers(folder: Path) -> Iterator[Case]:
    import accelerator
    import reference

    for count in (25, 250, 2500):
        for make, size in [(accelerator.superglue, 256), (accelerator.lightglue, 128)]:
            name, ours, theirs = make("cpu", count)
            ours.func.__self__.save(model := folder / "model.safetensors")  # type: ignore[attr-defined]
            files = ["match-images", *saved(folder, reference.features(count, size))]
            yield Case(name, ours, {"PyTorch": theirs}, [*files, model], [*files, "--model", model])


def filters(folder: Path) -> Iterator[Case]:
    import torch

    import chebnet_peer

    def theirs(adjacency: Any, x: Any, theta: Any) -> Callable[[], Any]:
        layer = torch.no_grad()(chebnet_peer.csr_layer(adjacency, theta)[0])
        return partial(layer, torch.tensor(x))

    for n in (30, 30_000, 300_000):
        rng = np.random.default_rng(n)
        adjacency = nx.to_scipy_sparse_array(nx.barabasi_albert_graph(n, 3, seed=n), dtype="f")
        scipy.sparse.save_npz(file := folder / "graph.npz", adjacency, compressed=False)
        graph, x, theta = (
            homolog.Graph(adjacency),
            rng.random((n, 16), "f"),
            rng.random((10, 16, 16), "f"),
        )
        ours = partial(homolog.chebyshev_filter, graph, x, theta)
        others = {"PyTorch": theirs(adjacency, x, theta)}
        yield Case(f"filter, {n:,} nodes with hubs", ours, others, ["filter", file], ())
        yield Case("coarsen those", partial(homolog.coarsen, graph, 4), {}, ["coarsen", file], ())


def training(model: str, data: Path, steps: int, batch: int, *flags: Any) -> list[Any]:
    """The command's arguments. It writes beside the data."""
    sizes = "--steps", steps, "--batch-size", batch
    return ["train", model, data, "-o", data.with_name("trained.safetensors"), *sizes, *flags]


def chebnets(folder: Path) -> Iterator[Case]:
    import chebnet_peer

    for count in (2, 50, 500):
        rng, model = (
            np.random.default_rng(count),
            homolog.nn.ChebNet(homolog.Graph.grid(16, 16), 10),
        )
        x, y = rng.random((count, 256), "f"), np.arange(count) % 10
        steps = 1 + 200 // (count + 10)
        fit = partial(model.fit, x, y, steps=steps, batch_size=count, learning_rate=1e-4)
        fit()
        step = chebnet_peer.mnist_step(model, x, y, False)
        others = {"PyTorch": partial(repeated, step, steps)}
        model.save(file := folder / "model.safetensors")
        np.save(signals := folder / "x.npy", x)
        np.save(labels := folder / "y.npy", y)
        command = training("chebnet", signals, steps, count, "--labels", labels, "--grid", "16x16")
        rust = ["train-chebnet", file, signals, steps, count]
        yield Case(f"ChebNet, {steps} steps of {count} signals", fit, others, rust, command)
        runs = ["chebnet", file, signals], ["predict", file, signals]
        yield Case("predict those", partial(model.predict, x), {}, runs[0], runs[1])


def repeated(work: Callable[[], Any], count: int) -> None:
    for _ in range(count):
        work()


def gmns(folder: Path) -> Iterator[Case]:
    import torch

    import gmn_peer

    for n in (5, 50, 500):
        rng, signs = np.random.default_rng(n), np.array([1, -1] * 4)
        graphs = [nx.to_numpy_array(nx.barabasi_albert_graph(n, 2, seed=k)) > 0 for k in range(9)]
        pairs = [(graphs[0], tasks.substituted(other, 1, rng)) for other in graphs[1:]]
        model, stacked = homolog.nn.GMN(1, **gmn_peer.PAPER), gmn_peer.stacked(pairs)
        peer, ours = (
            gmn_peer.Network(model),
            [(homolog.Graph(a), homolog.Graph(b)) for a, b in pairs],
        )
        examples = [(*pair, sign) for pair, sign in zip(ours, signs, strict=True)]
        fit = partial(model.fit, pairs=examples, steps=10, batch_size=8, learning_rate=1e-4)
        step = partial(peer.step, stacked, torch.tensor(signs))
        others = {"PyTorch": partial(repeated, step, 10)}
        model.save(file := folder / "model.safetensors")
        sides = graphs[:1], [pair[1] for pair in pairs]
        labelled = [nx.Graph(own, kind=k % 2) for k, own in enumerate(sides[0] + sides[1])]
        data = write_collection(folder / "all.jsonl", labelled)
        paper = (f"--set={name}={str(value).lower()}" for name, value in gmn_peer.PAPER.items())
        command = training("gmn", data, 10, 8, "--label", "kind", *paper)
        rust = ["train-gmn", file, data, 10, 8]
        yield Case(f"GMN, 10 steps of 8 pairs of {n} nodes", fit, others, rust, command)
        files = [
            write_collection(folder / f"{k}.jsonl", list(map(nx.Graph, own)))
            for k, own in enumerate(sides)
        ]
        others = {"PyTorch": partial(torch.no_grad()(peer.distances), stacked)}
        runs = ["gmn", *files, file], ["distance", *files, "--model", file]
        yield Case("score those", partial(model.similarity, ours), others, runs[0], runs[1])


def cies(folder: Path) -> Iterator[Case]:
    import cie_step

    for n in (5, 50, 500):
        rng = np.random.default_rng(n)
        batch = rng.random((2, 2, n, 2)), rng.random((2, 2, n, 32)) / 3, 32, 5
        works = zip(cie_step.ours(*batch), cie_step.peer(*batch), strict=True)
        names = f"CIE, 5 steps of 2 pairs of {n} nodes", "match those"
        homolog.nn.CIE(32, 32).save(model := folder / "model.safetensors")
        files = [folder / f"{k}.npy" for k in range(4)]
        for file, rows in zip(files, np.concatenate(batch[:2], 3).reshape(4, n, -1), strict=True):
            np.save(file, rows)
        runs = ["train-cie", model, *files, 5, 2], ["cie", model, *files]
        for name, (ours, theirs), rust in zip(names, works, runs, strict=True):
            yield Case(name, ours, {"pygmtools": theirs}, rust, ())


def from_images(folder: Path) -> Iterator[Case]:
    """The command reaches CIE and SuperGlue's training only through images."""
    sources = sorted(DATA.glob("photos/training/*"))

    def fit(images: list[Path], points: Any) -> Any:
        described = (homolog.describe(image, points) for image in images)
        graphs = [homolog.Graph.from_points(points, features=own) for own in described]
        truth = np.c_[: len(points), : len(points)]
        model = homolog.nn.CIE(384)
        model.fit([(*pair, truth) for pair in permutations(graphs, 2)], steps=20, batch_size=8)
        return model

    for count, n in [(2, 5), (10, 20), (100, 20)]:
        (place := folder / f"{count}").mkdir()
        images = [Path(shutil.copy(source, place)) for source in sources[:count]]
        points = np.random.default_rng(n).uniform(0, 100, (n, 2))
        entries = [
            {"file": str(own), "category": 0, "keypoints": points.tolist()} for own in images
        ]
        (listing := folder / "keypoints.json").write_text(json.dumps(entries))
        name, runs = f"CIE, 20 steps on {count} images", ["train-cie-images", listing, 20, 8]
        yield Case(name, partial(fit, images, points), {}, runs, training("cie", listing, 20, 8))
        (model := fit(images[:2], points)).save(file := folder / "model.safetensors")
        match = partial(model.match_images, images[0], points, images[1], points)
        command = ["match-images", *images[:2], "--model", file, "--keypoints", listing]
        if count < 100:
            yield Case(f"match their {n} points", match, {}, ["cie-images", file, listing], command)
        name, runs = f"SuperGlue, {count} steps on those", ["train-superglue", place, count, 2]
        yield Case(name, None, {}, runs, training("superglue", place, count, 2))


def width_photos() -> Table:
    return width.table(photographs, matchers)


def width_models() -> Table:
    import torch

    torch.set_grad_enabled(True)
    return width.table(filters, chebnets, gmns, cies, from_images)


def starting() -> Table:
    def best(*arguments: Any) -> float:
        return min(run_process(sys.executable, "-c", *arguments)[2][0] for _ in range(5))

    timer = "import time, {}; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
    imports = [
        ["`import homolog`, after NumPy", timer.format("numpy", "import homolog")],
        ["that, and its first use", timer.format("numpy", "from homolog import match")],
    ]
    table = [["work", "homolog", "peer", "its time", "ratio"]]
    for name, program in imports:
        table.append([name, compared(best(program), 1)[0], "", "", ""])
    cost, paths = np.random.default_rng(1).random((10, 10)), sorted(DATA.glob("fountain/*.jpg"))
    works = (partial(f, cost) for f in (homolog.assign, scipy.optimize.linear_sum_assignment))
    cold = min(run_command("match-images", paths[2], paths[5])[0] for _ in range(5))
    loading = timer.format("sys", "from transformers import SuperGlueForKeypointMatching")
    for name, peer, times in [
        ("`assign`, 10 × 10", "SciPy", race(*works, repeats=20_000)),
        (
            "a cold `homolog match-images`",
            "importing transformers' SuperGlue",
            [cold, best(loading)],
        ),
    ]:
        ours, *theirs = compared(*times)
        table.append([name, ours, peer, *theirs])
    return table

"""CIE's speed and accuracy, and the image features that it learns from."""

import itertools
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import special_ortho_group

import homolog
from networks import DATA
from peers import Array
from timing import Table, compared, duration, race, run_process, timed

#: Points and their features, in the order of the landmarks.
Annotated = tuple[Array, Array]
Example = tuple[homolog.Graph, homolog.Graph, Array]


def cie_speed() -> Table:
    table = [["CIE", "homolog", "pygmtools", "ratio", "our memory", "pygmtools'"]]
    for sizes in (("384", "128"), ("1024", "2048")):
        script = Path(__file__).with_name("cie_step.py")
        ours, theirs = (
            run_process(sys.executable, script, side, *sizes) for side in ("homolog", "peer")
        )
        memory = [f"{run[1]:.0f} MB" for run in (ours, theirs)]
        table.append(
            [" → ".join(sizes) + ", training step", *compared(ours[2][0], theirs[2][0]), *memory]
        )
        table.append(
            [" → ".join(sizes) + ", inference", *compared(ours[2][1], theirs[2][1]), "", ""]
        )
    return table


def categories() -> list[list[Annotated]]:
    found: dict[str, list[Annotated]] = {}
    for entry in json.loads((DATA / "willow" / "keypoints.json").read_text()):
        points = np.array(entry["keypoints"])
        features = homolog.describe(DATA / "willow" / entry["file"], points)
        found.setdefault(entry["category"], []).append((points, features))
    return list(found.values())


def scrambled(
    pair: tuple[Annotated, ...], rng: np.random.Generator
) -> tuple[list[Annotated], Array]:
    """Both sides shuffled and turned, and the true pairs."""
    orders = [rng.permutation(len(points)) for points, _ in pair]
    turn = partial(special_ortho_group.rvs, 2, random_state=rng)
    sides = [
        (points[order] @ turn(), features[order])
        for (points, features), order in zip(pair, orders, strict=True)
    ]
    return sides, np.argsort(orders).T


def graphs(sides: list[Annotated]) -> tuple[homolog.Graph, homolog.Graph]:
    a, b = (homolog.Graph.from_points(points, features=features) for points, features in sides)
    return a, b


def score(
    match: Callable[[list[Annotated]], homolog.Matching],
    groups: list[list[Annotated]],
    rng: np.random.Generator,
) -> float:
    def share(pair: tuple[Annotated, ...]) -> float:
        sides, truth = scrambled(pair, rng)
        found = match(sides).mapping
        return float(np.mean([found.get(i) == j for i, j in truth]))

    return float(
        100
        * np.mean(
            [
                np.mean([share(pair) for pair in itertools.combinations(group, 2)])
                for group in groups
            ]
        )
    )


def willow() -> Table:
    groups = categories()
    training, test = [group[::2] for group in groups], [group[1::2] for group in groups]

    def spread(values: Array) -> str:
        return f"{values.mean():.1f} ({values.min():.1f} to {values.max():.1f})"

    def trained(seed: int, **options: Any) -> tuple[float, float, float]:
        rng, model = np.random.default_rng(seed), homolog.nn.CIE(384, seed=seed, **options)
        pairs = (
            scrambled(pair, rng) for group in training for pair in itertools.permutations(group, 2)
        )
        examples: list[Example] = [(*graphs(sides), truth) for sides, truth in pairs]
        seconds = timed(partial(model.fit, examples, steps=400, batch_size=8, seed=seed))[1]
        seen, unseen = (
            score(lambda sides: model.match(*graphs(sides)), part, rng) for part in (training, test)
        )
        return seen, unseen, seconds

    table = [["matcher", "training accuracy", "test accuracy", "training time"]]
    untrained: dict[str, Callable[[list[Annotated]], homolog.Matching]] = {
        "assignment on the features": lambda sides: homolog.assign(
            cdist(sides[0][1], sides[1][1], "sqeuclidean")
        ),
        "RRWM, without learning": lambda sides: homolog.match(*graphs(sides), method="rrwm"),
    }
    for name, match in untrained.items():
        table.append([name, "", f"{score(match, test, np.random.default_rng(0)):.1f}", ""])
    for layer, name in [
        ("pca", "PCA-GM"),
        ("cie1", "CIE1"),
        ("cie2", "CIE2"),
        ("chebyshev", "Chebyshev"),
    ]:
        for attention in (False, True):
            runs = np.array(
                [trained(seed, layer=layer, hungarian_attention=attention) for seed in range(3)]
            )
            label = name + "-H" * attention + ", the default" * (attention and layer == "cie1")
            table.append(
                [label, spread(runs[:, 0]), spread(runs[:, 1]), duration(runs[:, 2].mean())]
            )
    return table


def describe() -> Table:
    import torch
    import torchvision
    from PIL import Image
    from safetensors.torch import load_file

    entry = json.loads((DATA / "willow" / "keypoints.json").read_text())[0]
    pixels = np.array(Image.open(DATA / "willow" / entry["file"]).convert("RGB").resize((256, 256)))
    points = np.random.default_rng(0).uniform(0, 255, (50, 2))
    ours, network = partial(homolog.describe, pixels, points), torchvision.models.resnet18().eval()
    network.load_state_dict(load_file(homolog.nn.weights_path("timm/resnet18.a1_in1k")))
    normalise = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    grid = torch.tensor((points + 0.5) / 128 - 1).float()[None, None]

    def theirs() -> Array:
        with torch.inference_mode():
            x = normalise(torch.tensor(pixels).permute(2, 0, 1) / 255)[None]
            second = torch.nn.Sequential(*list(network.children())[:6])(x)
            maps = [
                torch.nn.functional.normalize(cells) for cells in (second, network.layer3(second))
            ]
            sample = partial(
                torch.nn.functional.grid_sample, padding_mode="border", align_corners=False
            )
            return np.asarray(torch.cat([sample(cells, grid) for cells in maps], 1)[0, :, 0].T)

    difference = f"{abs(ours() - theirs()).max():.0e}"
    return [
        ["largest difference", "homolog", "torchvision", "ratio"],
        [difference, *compared(*race(ours, theirs, repeats=3))],
    ]

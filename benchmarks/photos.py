"""Matching photographs, beside OpenCV, kornia, transformers and ONNX Runtime."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import homolog
import scoring
from networks import DATA
from scoring import Array, Pair
from timing import Table, compared, duration, race, run_command, run_process

Matcher = Callable[[homolog.Features, homolog.Features], Array]
#: OpenCV's RANSAC depends on the order of the matches, so each pair is scored in this many.
ORDERS = 24


def grey(path: Path) -> Array:
    import cv2

    return np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))


def opencv_sift(image: Array, count: int = 4096) -> tuple[Any, Array]:
    import cv2

    sift = cv2.SIFT_create(count, contrastThreshold=0.0067, enable_precise_upscale=True)
    return tuple(sift.detectAndCompute(image, None))


@cache
def features(path: Path, count: int, by_opencv: bool = False) -> homolog.Features:
    if not by_opencv:
        return homolog.extract(path, max_keypoints=count)
    keypoints, histograms = opencv_sift(image := grey(path), count)
    return homolog.Features(
        [keypoint.pt for keypoint in keypoints],
        np.sqrt(histograms / histograms.sum(axis=1, keepdims=True)),
        image.shape[::-1],
        scales=[keypoint.size / 2 for keypoint in keypoints],
        orientations=np.deg2rad([keypoint.angle for keypoint in keypoints]),
    )


def adalam(a: homolog.Features, b: homolog.Features) -> Array:
    import torch
    from kornia.feature.adalam import AdalamFilter

    def both(name: str, convert: Callable[[Array], Array] = np.asarray) -> list[Any]:
        return [torch.tensor(convert(getattr(side, name))) for side in (a, b)]

    inputs = *both("keypoints"), *both("descriptors"), a.size[::-1], b.size[::-1]
    with torch.inference_mode():
        frames = *both("orientations", np.rad2deg), *both("scales")
        return np.asarray(AdalamFilter().match_and_filter(*inputs, *frames))


def ours(name: str) -> Matcher:
    return lambda a, b: homolog.match_features(a, b, matcher=name).pairs


def matched(
    pairs: list[Pair], matcher: Matcher, count: int, by_opencv: bool
) -> Iterator[tuple[Pair, Array, Array]]:
    for pair in pairs:
        a, b = features(pair.left, count, by_opencv), features(pair.right, count, by_opencv)
        i, j = matcher(a, b).T
        yield pair, a.keypoints[i].astype(float), b.keypoints[j].astype(float)


def photo_accuracy() -> Table:
    oxford, fountain, strangers = (
        scoring.oxford(DATA),
        scoring.fountain(DATA),
        scoring.unrelated(DATA),
    )
    table = [
        ["keypoints", "matcher", "oxford, 1,024", "oxford, 4,096", "fountain, 4,096"]
        + ["pose AUC", "unrelated"]
    ]
    rows = [(True, "ratio"), (True, "AdaLAM"), (False, "AdaLAM")]
    for by_opencv, name in rows + [
        (False, name) for name in ("ratio", "rrwm", "superglue", "auto")
    ]:
        matcher, rng = adalam if name == "AdaLAM" else ours(name), np.random.default_rng(0)
        runs = [
            list(matched(pairs, matcher, count, by_opencv))
            for pairs, count in [
                (oxford, 1024),
                (oxford, 4096),
                (fountain, 4096),
                (strangers, 4096),
            ]
        ]
        scores = [scoring.precision_and_count(p.is_right(a, b) for p, a, b in run) for run in runs]
        errors = [
            scoring.pose_error(pair, left[order], right[order])
            for pair, left, right in runs[2]
            for order in (rng.permutation(len(left)) for _ in range(ORDERS))
        ]
        table.append(
            ["OpenCV" if by_opencv else "homolog", name]
            + [f"{precision:.1f} / {count:,.0f}" for precision, count in scores[:3]]
            + [f"{scoring.pose_auc(errors):.1f}", f"{np.mean([len(r[1]) for r in runs[3]]):.2f}"]
        )
    return table


def repeatability(by_opencv: bool) -> float:
    """The mean share of the keypoints in view that have one within 3 pixels in the other image."""
    from scipy.spatial import cKDTree

    def share(pair: Pair) -> float:
        a, b = (features(path, 4096, by_opencv) for path in (pair.left, pair.right))
        moved = scoring.project(pair.homography, np.unique(a.keypoints, axis=0))
        moved = moved[((moved >= 0) & (moved < b.size)).all(axis=1)]
        return float(np.mean(cKDTree(b.keypoints).query(moved)[0] <= 3))

    return float(100 * np.mean([share(pair) for pair in scoring.oxford(DATA)]))


def sift() -> Table:
    from PIL import Image

    wall = Image.open(DATA / "oxford" / "wall" / "img1.png")
    table = [["RootSIFT, up to 4,096 keypoints", "homolog", "OpenCV", "ratio"]]
    for image in (
        wall.crop((0, 0, 160, 120)),
        wall.crop((0, 0, 640, 480)),
        wall.resize((1600, 1200)),
    ):
        works = (partial(work, np.asarray(image)) for work in (homolog.extract, opencv_sift))
        table.append(["{:,} × {:,}".format(*image.size), *compared(*race(*works, repeats=3))])
    shares = [f"{repeatability(by_opencv):.1f}%" for by_opencv in (False, True)]
    return [*table, ["repeatability on oxford", *shares, ""]]


def photo_speed() -> Table:
    pairs = scoring.oxford(DATA)[::4]
    table = [["work", "homolog", "peer", "its time", "ratio"]]

    def add(work: str, peer: str, mine: float, theirs: float) -> None:
        cells = compared(mine, theirs)
        table.append([work, cells[0], peer, *cells[1:]])

    def match_all(matcher: Matcher, count: int) -> object:
        return list(matched(pairs, matcher, count, False))

    for count in (1024, 4096):
        works = (
            partial(match_all, matcher, count)
            for matcher in (*map(ours, ("rrwm", "superglue", "auto")), adalam)
        )
        *mine, theirs = (seconds / len(pairs) for seconds in race(*works, rounds=3))
        for name, seconds in zip(("rrwm", "superglue", "auto"), mine, strict=True):
            add(f"{name}, {count:,} keypoints", "AdaLAM", seconds, theirs)
    paths = [DATA / "fountain" / f"000{k}.jpg" for k in (2, 5)]
    images = [grey(path) for path in paths]
    wholes = (partial(homolog.match_images, *paths, matcher=m) for m in ("rrwm", "auto"))
    *mine, theirs = race(*wholes, lambda: [opencv_sift(image) for image in images])
    for name, seconds in zip(("rrwm", "auto"), mine, strict=True):
        add(f"two fountain files to matches, {name}", "OpenCV's extraction alone", seconds, theirs)
    seconds, megabytes = min(run_command("match-images", *paths) for _ in range(5))
    return [
        *table,
        ["the same by the command", f"{duration(seconds)}, {megabytes:.0f} MB", "", "", ""],
    ]


#: Prints nothing but a count, so that the peak is that of loading and matching.
MATCH_ONCE = """import sys, homolog
model = homolog.nn.SuperGlue.load(sys.argv[1])
print(len(model.match(*map(homolog.Features.load, sys.argv[2:]))))"""


def published_networks() -> Table:
    import torch

    import reference

    model = reference.superglue(sinkhorn_iterations=20)
    table = [
        ["network", "homolog", "transformers", "ratio", "ONNX Runtime", "ratio"]
        + ["our peak", "same answers", "largest difference"]
    ]

    def add(name: str, times: list[float], peak: float, found: Any, wanted: Any) -> None:
        shared = found.keys() & wanted.keys()
        difference = max(np.max(abs(found[key] - wanted[key])) for key in shared)
        cells = compared(*times[:2]) + compared(*times[::2])[1:]
        same = 100 * len(shared) / len(found.keys() | wanted.keys())
        table.append([name, *cells, f"{peak:.0f} MB", f"{same:.1f}%", f"{difference:.0e}"])

    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        model.save_pretrained(folder)
        loaded, files = homolog.nn.SuperGlue.load(folder), [Path(folder, f"{k}.npz") for k in "ab"]
        for count in (1024, 2048):
            a, b = reference.features(count)
            a.save(files[0])
            b.save(files[1])
            works = partial(loaded.match, a, b), partial(reference.match, model, a, b)
            forward = partial(reference.partners, model)
            onnx = reference.onnx_runner(model, forward, *reference.tensors(a, b))
            peak = run_process(sys.executable, "-c", MATCH_ONCE, folder, *files)[1]
            mine = works[0]()
            found = dict(zip(mine.mapping.items(), np.asarray(mine.confidence), strict=True))
            add(f"SuperGlue, {count:,} keypoints", race(*works, onnx), peak, found, works[1]())

        from PIL import Image

        image = np.random.default_rng(0).integers(0, 256, reference.SIZE[::-1], np.uint8)
        Image.fromarray(image).save(path := Path(folder, "image.png"))
        pixels, detector = (
            torch.tensor(image / np.float32(255))[None, None],
            model.keypoint_detector,
        )
        extract = partial(homolog.extract, image, extractor=folder)
        onnx = reference.onnx_runner(model, partial(reference.superpoint_maps, detector), pixels)
        times = race(extract, partial(detector, pixels), onnx, repeats=3)
        peak = run_command("extract", path, "--extractor", folder)[1]
        points, seen = extract(max_keypoints=image.size), detector(pixels)
        places = np.rint(seen.keypoints[0].numpy() * reference.SIZE)
        inside = (places < np.subtract(reference.SIZE, 4)).all(axis=1)
        sides = (
            (points.keypoints, points.descriptors),
            (places[inside], seen.descriptors[0].numpy()[inside]),
        )
        described = (dict(zip(map(tuple, at), rows, strict=True)) for at, rows in sides)
        add("SuperPoint, 640 × 480", times, peak, *described)
    return table

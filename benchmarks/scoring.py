"""The photographs with known geometry, and how matches on them are scored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass
class Pair:
    left: Path
    right: Path
    #: Which matches, given by their left and right positions, are right.
    is_right: Callable[[Array, Array], Array]
    #: The intrinsics, and the rotation and translation from left to right.
    pose: tuple[Array, Array, Array] | None = None
    homography: Any = None


def lifted(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points))])


def project(homography: Array, points: Array) -> Array:
    moved = lifted(points) @ homography.T
    return np.asarray(moved[:, :2] / moved[:, 2:])


def near_homography(homography: Array, left: Array, right: Array) -> Array:
    return np.asarray(np.linalg.norm(project(homography, left) - right, axis=1) <= 3)


def near_epipolar_lines(fundamental: Array, left: Array, right: Array) -> Array:
    lines = lifted(left) @ fundamental.T, lifted(right) @ fundamental
    error = abs((lines[0] * lifted(right)).sum(axis=1))
    return np.asarray(error <= 2 * np.minimum(*(np.hypot(*side[:, :2].T) for side in lines)))


def oxford(data: Path) -> list[Pair]:
    """The first image of each scene against the other five."""
    return [
        Pair(
            scene / "img1.png",
            scene / f"img{k}.png",
            partial(near_homography, homography := np.loadtxt(scene / f"H1to{k}p")),
            homography=homography,
        )
        for scene in sorted((data / "oxford").iterdir())
        for k in range(2, 7)
    ]


def fountain(data: Path) -> list[Pair]:
    """Each view against those three and five further on."""
    paths = sorted((data / "fountain").glob("*.jpg"))
    cameras = [np.loadtxt(f"{path}.camera", max_rows=8) for path in paths]
    intrinsics = np.array([[0.25, 0, -0.375], [0, 0.25, -0.375], [0, 0, 1]]) @ cameras[0][:3]
    inverse, pairs = np.linalg.inv(intrinsics), []
    for i, j in [(i, i + gap) for gap in (3, 5) for i in range(len(paths) - gap)]:
        rotation = cameras[j][4:7].T @ cameras[i][4:7]
        shift = cameras[j][4:7].T @ (cameras[i][7] - cameras[j][7])
        fundamental = inverse.T @ np.cross(shift, rotation.T).T @ inverse
        is_right = partial(near_epipolar_lines, fundamental)
        pairs.append(Pair(paths[i], paths[j], is_right, (intrinsics, rotation, shift)))
    return pairs


def unrelated(data: Path) -> list[Pair]:
    """One image of each scene against one of every other."""
    paths = [*sorted(data.glob("oxford/*/img1.png")), data / "fountain" / "0005.jpg"]
    paths.append(min((data / "sacre-coeur").glob("*.jpg")))
    return [
        Pair(left, right, lambda left, _: np.zeros(len(left), bool))
        for k, left in enumerate(paths)
        for right in paths[k + 1 :]
    ]


def precision_and_count(verdicts: Iterable[Array]) -> tuple[float, float]:
    """The means over pairs of images, of which one without matches scores 0%."""
    rows = [(100 * right.sum() / max(len(right), 1), right.sum()) for right in verdicts]
    precision, count = np.mean(rows, axis=0)
    return float(precision), float(count)


def pose_error(pair: Pair, left: Array, right: Array) -> float:
    """The larger of the rotation's and the direction's error in degrees, by OpenCV at 1 pixel."""
    import cv2

    if pair.pose is None or len(left) < 6:
        return 180.0
    intrinsics, rotation, shift = pair.pose
    essential, mask = cv2.findEssentialMat(left, right, intrinsics, cv2.RANSAC, 0.999, 1.0)
    _, turned, moved, _ = cv2.recoverPose(essential[:3], left, right, intrinsics, mask=mask)
    cosines = (np.trace(turned.T @ rotation) - 1) / 2, moved[:, 0] @ shift / np.linalg.norm(shift)
    return float(np.degrees(np.arccos(np.clip(min(cosines), -1, 1))))


def pose_auc(errors: Iterable[float]) -> float:
    """The area under the curve of the share of pairs within an error, up to 5°, in percent."""
    return float(100 * np.mean([max(0.0, 1 - error / 5) for error in errors]))

"""Matching photographs, whole or in steps."""

import json
import os
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _homolog
from ._describe import picture, positions
from ._device import Device, placed
from ._errors import InputError
from ._homolog import MAX_KEYPOINTS, Matching

Geometry: TypeAlias = Literal["homography", "fundamental"]


def _floats(values: Any, argument: str, ndim: int) -> NDArray[np.float32]:
    if hasattr(values, "__len__") and len(values) == 0 and np.ndim(values) < ndim:
        return np.empty((0, 2), np.float32)
    with np.errstate(over="ignore"):
        return _convert.array(values, argument, ndim).astype(np.float32, order="C", copy=False)


class Features:
    """The keypoints of one image, from `extract` or from a detector of your own.

    Args:
        keypoints: [x, y] in each row, with the first pixel's centre at (0, 0).
        descriptors: A row for each keypoint. They are compared by their angle; unpack binary ones
            to -1 and 1.
        size: The image's (width, height).
        scores: The detector's responses.
        scales: The keypoints' sizes in pixels. Give these and the orientations if you have them.
        orientations: In radians, from +x towards +y: `numpy.deg2rad` of OpenCV's angles.
        extractor: What `extract` sets, so that features of different kinds are never compared.
    """

    def __init__(
        self,
        keypoints: ArrayLike,
        descriptors: ArrayLike,
        size: ArrayLike,
        scores: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        orientations: ArrayLike | None = None,
        extractor: str | None = None,
    ) -> None:
        self.keypoints = _floats(keypoints, "keypoints", 2)
        if self.keypoints.shape[1] != 2:
            shape = self.keypoints.shape
            raise InputError(f"keypoints: they have the shape {shape}; give [x, y] in each row")
        self.descriptors = _floats(descriptors, "descriptors", 2)
        sides = _convert.array(size, "size", 1)
        if len(sides) != 2 or not all(0 < side < 2**32 and side % 1 == 0 for side in sides):
            raise InputError(f"size: {size!r} is not allowed; use (width, height) in whole pixels")
        self.size = (int(sides[0]), int(sides[1]))
        self.scores = None if scores is None else _floats(scores, "scores", 1)
        self.scales = None if scales is None else _floats(scales, "scales", 1)
        self.orientations = (
            None if orientations is None else _floats(orientations, "orientations", 1)
        )
        self.extractor = extractor
        _homolog.check_features(self)

    @classmethod
    def _wrap(cls, fields: dict[str, Any]) -> "Features":
        features = cls.__new__(cls)
        vars(features).update(fields, size=tuple(fields["size"]))
        return features

    @classmethod
    def load(cls, path: _convert.Path) -> "Features":
        """Reads what `save` or `homolog extract` wrote, or `numpy.savez` under the same names."""
        return cls._wrap(_homolog.read_features(path))

    def save(self, path: _convert.Path) -> None:
        """Writes a .npz file, whole or not at all."""
        _homolog.write_features(features_of(self, "features"), path)

    def __len__(self) -> int:
        return len(self.keypoints)

    def __repr__(self) -> str:
        width, height = self.size
        return f"<Features of {len(self)} keypoints in {width} × {height} pixels>"


def features_of(value: Any, argument: str) -> Features:
    """Features or their file. Attributes that were replaced get the right type again."""
    if isinstance(value, str | os.PathLike):
        return Features.load(value)
    if not isinstance(value, Features):
        cure = "give homolog.Features or their file; match_images takes images"
        raise _convert.wrong_type(value, argument, cure)
    fields = ("keypoints", "descriptors", "size", "scores", "scales", "orientations", "extractor")
    return Features(*(getattr(value, name) for name in fields))


def name_of(value: Any, argument: str) -> _convert.Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{argument}: {value!r} is not allowed; use a name or a path")
    return value


def matcher_of(value: Any) -> _homolog.SuperGlue | _homolog.LightGlue | _convert.Path:
    model = getattr(value, "_model", None)
    if isinstance(model, _homolog.SuperGlue | _homolog.LightGlue):
        return model
    return name_of(value, "matcher")


def extract(
    image: Any, *, extractor: _convert.Path = "sift", max_keypoints: int = MAX_KEYPOINTS
) -> Features:
    """Finds and describes the keypoints of an image, the strongest first.

    Args:
        image: The path of a JPEG, PNG, WebP or TIFF file, or an array of grey, RGB or RGBA pixels:
            uint8, uint16, or floats from 0 to 1.
        extractor: "sift" for RootSIFT, "aliked", which is downloaded once, or the path of
            ALIKED's or SuperPoint's weights.
        max_keypoints: The most to keep.
    """
    count = _convert.count(max_keypoints, "max_keypoints")
    return Features._wrap(_homolog.extract(picture(image), name_of(extractor, "extractor"), count))


@placed
def match_features(
    a: Features | _convert.Path,
    b: Features | _convert.Path,
    *,
    matcher: Any = "auto",
    threshold: float | None = None,
    verify: Geometry | None = None,
    max_error: float | None = None,
    seed: int = 0,
    device: Device | None = None,
) -> Matching:
    """Matches the keypoints of two images. The result's `left` and `right` are their positions.

    Args:
        a, b: Features, or their files.
        matcher: "auto", "ratio", "rrwm", "superglue", "lightglue", which is for ALIKED and is
            downloaded once, a `homolog.nn.SuperGlue` or `LightGlue`, or the path of its weights.
        threshold: The confidence that a match must exceed: by default 0.5, but 0.2 for the
            SuperGlue of the paper, 0.1 for LightGlue, and none for "ratio".
        verify: Keeps only the matches that obey one "homography", which becomes the result's
            `transform`, or one "fundamental" matrix, its `fundamental`. Without one, none are kept.
        max_error: How far those may be off, in pixels: by default 3 and 1.5, and more in images
            longer than 1,600 pixels.
        seed: Of the verification's samples.
    """
    options = _convert.options(threshold=threshold, verify=verify, max_error=max_error, seed=seed)
    pair = [features_of(a, "a"), features_of(b, "b")]
    return _homolog.match_features(pair, matcher_of(matcher), options)


@placed
def match_images(
    a: Any,
    b: Any,
    *,
    extractor: _convert.Path = "sift",
    matcher: Any = "auto",
    max_keypoints: int = MAX_KEYPOINTS,
    threshold: float | None = None,
    verify: Geometry | None = None,
    max_error: float | None = None,
    seed: int = 0,
    plot: _convert.Path | None = None,
    device: Device | None = None,
) -> Matching:
    """Matches two photographs at any rotation: `extract` on each, then `match_features`.

    With `plot`, also draws them side by side with their matches, as .png or .svg.

    >>> image = np.random.default_rng(0).random((30, 40)).repeat(6, 0).repeat(6, 1)
    >>> found = match_images(image[:, 20:], image, verify="homography")
    >>> round(found.transform[0, 2])
    20
    """
    return _homolog.match_images(
        [picture(a), picture(b)],
        name_of(extractor, "extractor"),
        _convert.count(max_keypoints, "max_keypoints"),
        matcher_of(matcher),
        _convert.options(threshold=threshold, verify=verify, max_error=max_error, seed=seed),
        plot,
    )


class Verified(NamedTuple):
    #: 3 × 3, or None if chance explains the best one.
    matrix: NDArray[np.float64] | None
    #: For each match, whether it obeys the matrix.
    inliers: NDArray[np.bool_]


def verify(
    left: ArrayLike,
    right: ArrayLike,
    model: Geometry,
    *,
    max_error: float | None = None,
    seed: int = 0,
) -> Verified:
    """Finds the "homography" or "fundamental" matrix that most matched positions obey (LO-RANSAC).

    A match obeys it within `max_error` pixels: by default 3 and 1.5.
    """
    points = positions(left), positions(right)
    found = _homolog.verify(*points, json.dumps(model), max_error, _convert.count(seed, "seed"))
    inliers = np.zeros(len(points[0]), bool)
    inliers[found[1] if found else []] = True
    return Verified(found[0] if found else None, inliers)

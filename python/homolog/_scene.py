"""Matching many photographs, for COLMAP."""

import json
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _convert, _homolog
from ._device import placed
from ._errors import InputError
from ._homolog import MAX_KEYPOINTS, Matching
from ._photos import matcher_of, name_of

Images: TypeAlias = _convert.Path | Iterable[_convert.Path]


class SceneMatches:
    """What `match_collection` found. The matches themselves stay in the database until asked for.

    Attributes:
        images: The names of the images that were used, as the database has them.
        skipped: The other images' names, each with the reason.
        pairs: The k × 2 places in `images` of the pairs that obey an epipolar geometry.
        inliers: How many matches of each pair do.
        database: Its path.
        extracted, matched: How many images and pairs this run did. The rest were in the database.
    """

    def __init__(self, database: _convert.Path | None, work: Callable[[Path], str]) -> None:
        self._place(database)
        report = json.loads(work(self.database))
        self.images: list[str] = report["images"]
        self.skipped: dict[str, str] = dict(report["skipped"])
        rows = np.array(report["pairs"], np.int64).reshape(-1, 4)
        self.pairs, self.inliers = rows[:, :2], rows[:, 3]
        self.extracted: int = report["extracted"]
        self.matched: int = report["matched"]
        for name, reason in self.skipped.items():
            warnings.warn(f"{name} is skipped: {reason}", stacklevel=3)

    def _place(self, database: _convert.Path | None) -> None:
        self._temporary = database is None
        if database is None:
            folder = tempfile.mkdtemp(prefix="homolog-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            database = Path(folder, "scene.db")
        self.database = Path(name_of(database, "colmap")).absolute()

    def between(self, a: int | str, b: int | str) -> Matching:
        """The verified matches of two images, by name or by their places in `images`."""
        left, right = (side if isinstance(side, str) else self.images[side] for side in (a, b))
        return _homolog.read_matches(self.database, left, right)

    def __getstate__(self) -> tuple[dict[str, Any], bytes | None]:
        return vars(self), self.database.read_bytes() if self._temporary else None

    def __setstate__(self, state: tuple[dict[str, Any], bytes | None]) -> None:
        vars(self).update(state[0])
        if state[1] is not None:
            self._place(None)
            self.database.write_bytes(state[1])

    def __len__(self) -> int:
        return len(self.pairs)

    def __repr__(self) -> str:
        return f"<SceneMatches of {len(self.images)} images and {len(self)} verified pairs>"


def paths_of(images: Images) -> list[_convert.Path]:
    listed = [images] if isinstance(images, str | os.PathLike) else images
    if not isinstance(listed, Iterable):
        raise InputError(f"images: {images!r} is not allowed; give a folder, or a list of paths")
    return [name_of(image, "images") for image in listed]


def settings_of(pairs: Any, **options: Any) -> str:
    if not isinstance(pairs, str | os.PathLike):
        pairs = _convert.rows_of_two(pairs, "pairs")
    return _convert.options(pairs=pairs, **options)


@placed
def match_collection(
    images: Images,
    *,
    colmap: _convert.Path | None = None,
    pairs: _convert.Path | Iterable[tuple[str, str]] = "auto",
    extractor: _convert.Path = "sift",
    matcher: Any = "auto",
    max_keypoints: int = MAX_KEYPOINTS,
    progress: bool = True,
    **options: Any,
) -> SceneMatches:
    """Extracts each photograph once, then matches and verifies their pairs.

    Args:
        images: A folder, or a list of paths. One that cannot be read is skipped with a warning.
        colmap: The database for COLMAP's mapper. What it holds is kept and not done again, so a
            second call resumes. By default a temporary file that lasts as long as the result.
        pairs: "exhaustive", "sequential", "retrieval", pairs of names, or a file of those. "auto"
            is exhaustive for up to 60 images, and otherwise retrieval.
        extractor, matcher, max_keypoints: As for `match_images`.
        progress: Shows a bar if standard error is a terminal.
        **options: `neighbours` (15), `single_camera`, `threshold`, `max_error` and `seed`; see
            docs/colmap.md.
    """
    paths, settings = paths_of(images), settings_of(pairs, max_keypoints=max_keypoints, **options)
    networks = name_of(extractor, "extractor"), matcher_of(matcher)
    return SceneMatches(
        colmap,
        lambda file: _homolog.match_collection(paths, file, *networks, settings, bool(progress)),
    )

"""All-pairs work on a Dask cluster. It needs the extra `dask`.

Each function takes a `distributed.Client`, and gives exactly what its local twin gives. A task
runs the same Rust code on one block of the work, on one thread, so give each worker a thread for
each of its cores. Results return in order to the calling process, which alone writes. What a lost
worker held is computed or sent again.
"""

import math
import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise, product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _convert, _homolog
from ._collection import Graphs, native, opened
from ._distance import Costs, Floats, bounded, distance_options
from ._gmn import GMN
from ._graph import Graph
from ._homolog import DISTANCE_TIME_LIMIT, MAX_KEYPOINTS, Matching, Placement
from ._index import Index, given_names
from ._match import match
from ._model import Model
from ._photos import Features, match_features, matcher_of, name_of
from ._scene import Images, SceneMatches, paths_of, settings_of

__all__ = ["build_index", "distances", "match_collection", "match_pairs"]

#: What the caller needs to place a result, then a function and its arguments.
Task: TypeAlias = tuple[Any, ...]
#: A thread of the cluster gets about this many tasks of a job, and has this many queued.
_TASKS, _QUEUED = 32, 4


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with Placement(None, one_thread=True):
        return function(*arguments)


def _threads(client: Any) -> int:
    return max(int(sum(client.nthreads().values())), 1)


def _shipped(client: Any, value: Any) -> Any:
    """A future that each worker fetches once. Unlike scattered data, it outlives a worker."""
    return client.submit(pickle.loads, pickle.dumps(value), pure=False)


def _model_shipped(client: Any, value: Any) -> Any:
    return _shipped(client, value) if isinstance(value, Model) else value


def _stream(client: Any, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any, Any]]:
    """Each task's label, result and future, in order. Only a few are under way at a time."""
    waiting, running = iter(tasks), deque[tuple[Any, Any]]()
    most = _QUEUED * _threads(client)
    while True:
        for label, *call in islice(waiting, most - len(running)):
            running.append((label, client.submit(_on_one_thread, *call, pure=False)))
        if not running:
            return
        label, future = running.popleft()
        yield label, future.result(), future


def _parts(graphs: Graphs, argument: str, directed: bool = False) -> list[_homolog.Parts]:
    found = native(graphs, argument, directed)
    return found if isinstance(found, list) else found.graphs()


def distances(
    client: Any,
    queries: Graphs,
    graphs: Graphs,
    *,
    costs: Costs | None = None,
    time_limit: float | None = DISTANCE_TIME_LIMIT,
    bounds: bool = False,
) -> Any:
    """`homolog.distances`, in square tiles."""
    options = distance_options(costs, time_limit)
    sides = _parts(queries, "queries"), _parts(graphs, "graphs")
    shape = len(sides[0]), len(sides[1])
    area = min(max(math.prod(shape) // (_TASKS * _threads(client)), 1), 256**2)
    height = max(min(max(math.isqrt(area), area // max(shape[1], 1)), shape[0]), 1)
    blocks = [
        [
            (slice(k, k + size), _shipped(client, side[k : k + size]))
            for k in range(0, len(side), size)
        ]
        for side, size in zip(sides, (height, area // height), strict=True)
    ]
    tasks = (
        ((rows, columns), _homolog.distances, left, right, options, False)
        for (rows, left), (columns, right) in product(*blocks)
    )
    found: tuple[Floats, Floats] = np.empty(shape), np.empty(shape)
    for tile, results, _ in _stream(client, tasks):
        found[0][tile], found[1][tile] = results
    return bounded(*found, bounds)


def _match_block(sides: list[Any], model: Any, options: dict[str, Any]) -> list[Matching]:
    def one(a: Any, b: Any) -> Matching:
        if model is not None:
            return model.match(a, b, **options)  # type: ignore[no-any-return]
        return (match_features if isinstance(a, Features) else match)(a, b, **options)

    return [one(a, b) for a, b in zip(sides[::2], sides[1::2], strict=True)]


def match_pairs(
    client: Any, pairs: Iterable[tuple[Any, Any]], *, model: Any = None, **options: Any
) -> list[Matching]:
    """`homolog.match` on each pair of graphs, or `match_features` on each pair of `Features`.

    An object or a path in several pairs is read here and sent once.

    Args:
        model: A `homolog.nn.CIE`, `SuperGlue` or `LightGlue`, whose `match` is called instead.
        **options: Those of that function.
    """
    rows = _convert.rows_of_two(pairs, "pairs")
    sent: dict[Any, Any] = {}

    def future(side: Any) -> Any:
        key = os.fspath(side) if isinstance(side, str | os.PathLike) else id(side)
        if key not in sent:
            is_features = isinstance(key, str) and _homolog.holds_features(key)
            read = Features.load if is_features else Graph
            sent[key] = _shipped(client, side if isinstance(side, Features) else read(side))
        return sent[key]

    model = _model_shipped(client, model)
    options = {name: _model_shipped(client, value) for name, value in options.items()}
    size = min(max(len(rows) // (_TASKS * _threads(client)), 1), 64)
    blocks = (rows[k : k + size] for k in range(0, len(rows), size))
    tasks = (
        (None, _match_block, [future(side) for pair in block for side in pair], model, options)
        for block in blocks
    )
    return [found for _, block, _ in _stream(client, tasks) for found in block]


def _embed(model: Any, graphs: list[_homolog.Parts]) -> Any:
    return model._model.embed(graphs)


def build_index(
    client: Any,
    graphs: Graphs,
    *,
    model: Any = None,
    binary: bool = False,
    costs: Costs | None = None,
    names: Iterable[Any] | None = None,
) -> Index:
    """`homolog.Index.build`. Only a model's work is worth sending to the cluster."""
    if model is None:
        return Index.build(graphs, binary=binary, costs=costs, names=names)
    model = GMN.load(model) if isinstance(model, str | os.PathLike) else model
    index = Index.build([], model=model, binary=binary, costs=costs)
    graphs = opened(graphs, directed := model.options["directed"])
    parts, network = _parts(graphs, "graphs", directed), _shipped(client, model)
    # Blocks are whole batches of the local run, so that every sum is taken in the same order.
    ends = [0, *_homolog.Gmn.batch_ends(parts)]
    step = min(max(len(ends) // (_TASKS * _threads(client)), 4), 64)
    blocks = pairwise([*ends[:-1:step], len(parts)])
    tasks = ((None, _embed, network, _shipped(client, parts[a:b])) for a, b in blocks)
    vectors = [rows for _, rows, _ in _stream(client, tasks)]
    if vectors:
        index._index.add(parts, given_names(graphs, names), np.concatenate(vectors))
    return index


def _is_file_name(value: Any) -> bool:
    is_path = isinstance(value, str | os.PathLike) and not str(value).replace("-", "").isalnum()
    return is_path and os.path.exists(value)


def _match_photos(photos: list[Any], pairs: list[list[int]], matcher: Any, settings: str) -> str:
    return _homolog.match_photos(
        [photo for photo, _ in photos], pairs, matcher_of(matcher), settings
    )


def match_collection(
    client: Any,
    images: Images,
    *,
    colmap: _convert.Path | None = None,
    pairs: _convert.Path | Iterable[tuple[str, str]] = "auto",
    extractor: _convert.Path = "sift",
    matcher: Any = "auto",
    max_keypoints: int = MAX_KEYPOINTS,
    **options: Any,
) -> SceneMatches:
    """`homolog.match_collection`. Workers must see the images and weight files at their paths."""
    paths, settings = paths_of(images), settings_of(pairs, max_keypoints=max_keypoints, **options)
    checked = name_of(extractor, "extractor"), matcher_of(matcher)
    # A worker may have another working folder.
    extractor, matcher = (
        os.path.abspath(own) if _is_file_name(own) else own for own in (extractor, matcher)
    )

    def work(database: Path) -> str:
        scene, photos = _homolog.Scene(paths, database, *checked, settings), {}
        reads = (
            (number, _homolog.read_photo, os.path.abspath(path), extractor, settings)
            for number, path in scene.pending_images()
        )
        for number, (photo, reason), future in _stream(client, reads):
            scene.add_image(number, photo, reason)
            # It stays where it was made, unless the database fitted it to keypoints of its own.
            if scene.stored(number) == photo:
                photos[number] = future
        scene.choose_pairs()
        network = _model_shipped(client, matcher)

        def task(batch: list[list[int]]) -> Task:
            numbers = sorted({number for pair in batch for number in pair})
            for number in set(numbers) - photos.keys():
                photos[number] = _shipped(client, (scene.stored(number), ""))
            places = [[numbers.index(number) for number in pair] for pair in batch]
            return batch, _match_photos, [photos[k] for k in numbers], places, network, settings

        for batch, views, _ in _stream(client, map(task, iter(lambda: scene.next_pairs(2), []))):
            scene.add_pairs(batch, views)
        return scene.finish()

    return SceneMatches(colmap, work)

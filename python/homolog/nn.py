"""Models that learn from examples. They train and run in Rust, without PyTorch."""

from collections.abc import Callable, Iterable, Mapping
from types import EllipsisType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _homolog
from ._chebnet import ChebNet
from ._describe import picture, positions
from ._device import Device, placed
from ._errors import InputError
from ._gmn import GMN
from ._graph import Graph
from ._homolog import History, Matching, weights_path
from ._model import Model
from ._photos import Features, features_of, match_features

__all__ = ["CIE", "GMN", "ChebNet", "History", "LightGlue", "SuperGlue", "weights_path"]

#: Two inputs and their true pairs.
Example: TypeAlias = tuple[Any, Any, _convert.Seeds]
Input = TypeVar("Input")


def _indexed(
    lists: Mapping[str, Iterable[Example]],
    convert: Callable[[Any], Input],
    names: Callable[[Input], _convert.Names],
) -> tuple[list[Input], list[list[tuple[list[int], _convert.Indices]]]]:
    """The distinct inputs, and for each list of examples their indices and true pairs."""
    # An input of many examples is converted once. Keeping its source keeps its id unique.
    known: dict[int, tuple[int, Input, Any]] = {}

    def indexed(example: Example, place: str) -> tuple[list[int], _convert.Indices]:
        try:
            if not hasattr(example, "__len__") or len(example) != 3:
                raise InputError("it is not a triple; give (a, b, true_pairs)")
            for source in example[:2]:
                if id(source) not in known:
                    known[id(source)] = (len(known), convert(source), source)
            (i, a, _), (j, b, _) = (known[id(source)] for source in example[:2])
            return [i, j], _convert.seed_pairs(example[2], (names(a), names(b)), "true_pairs")
        except InputError as error:
            raise type(error)(f"{place}: {error}") from None

    found = [[indexed(e, f"{name}[{k}]") for k, e in enumerate(lists[name])] for name in lists]
    return [converted for _, converted, _ in known.values()], found


class CIE(Model):
    """Learns to match attributed graphs: CIE-H (Yu, Wang, Yan and Li, ICLR 2020).

    Args:
        in_features: The number of features on each node.
        width: The number of channels in each layer; 128 unless given.
        **options: `layer` ("cie1", "cie2" or "pca"), `edge_input` ("attributes" or "kernel"),
            `edge_features`, `hungarian_attention`, `partial`, `seed` and others; see
            docs/learning.md.

    >>> path = [(0, 1), (1, 2)]
    >>> a = Graph.from_edges(path, features=[1.0, 2.0, 3.0])
    >>> b = Graph.from_edges(path, features=[3.0, 2.0, 1.0])
    >>> model = CIE(1, width=16)
    >>> history = model.fit([(a, b, {0: 2, 1: 1, 2: 0})], steps=30)
    >>> model.match(a, b).mapping
    {0: 2, 1: 1, 2: 0}
    """

    _model: _homolog.Cie

    def __init__(
        self, in_features: int, width: int | None = None, *, device: Device = "cpu", **options: Any
    ) -> None:
        sizes = {"in_features": in_features} | ({} if width is None else {"width": width})
        self._model = _homolog.Cie.random(_convert.options(**sizes, **options))
        self.to(device)

    @classmethod
    def load(cls, source: _convert.Path, *, device: Device = "cpu") -> "CIE":
        """Loads a model or a checkpoint, by its path or its name on the Hugging Face hub."""
        model = cls.__new__(cls)
        model._model = _homolog.Cie.load(source)
        return model.to(device)

    def load_state_dict(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replaces every tensor. One that is missing, extra or misshapen is named in the error."""
        self._model.set_weights({name: np.array(weights[name], np.float32) for name in weights})

    @placed
    def fit(
        self,
        examples: Iterable[Example],
        *,
        validation: Iterable[Example] = (),
        progress: bool = True,
        **options: Any,
    ) -> History:
        """Trains from the current weights.

        Args:
            examples: `(graph_a, graph_b, true_pairs)`. The pairs take the forms of `match`'s seeds.
                A node in no pair is taken to have no partner.
            validation: Examples on which the accuracy is measured now and then.
            progress: Shows a bar if standard error is a terminal.
            **options: `steps` (400), `batch_size` (8), `learning_rate`, `optimizer`, `schedule`,
                `clip`, `seed`, `time_limit`, `checkpoint` and others; see docs/learning.md.

        Raises:
            InputError: An example cannot be used, or the loss turned NaN.
        """
        lists = {"examples": examples, "validation": validation}
        graphs, found = _indexed(lists, Graph, lambda graph: graph.names)
        parts, settings = [graph._parts for graph in graphs], _convert.options(**options)
        return self._model.fit(parts, found[0], found[1], settings, bool(progress))

    @placed
    def match(self, a: Any, b: Any, *, device: Device | None = None) -> Matching:
        """Matches two graphs, in any form that `homolog.match` takes."""
        return self.match_batch([(a, b)])[0]

    @placed
    def match_batch(
        self, pairs: Iterable[tuple[Any, Any]], *, device: Device | None = None
    ) -> list[Matching]:
        """`match` for many pairs of graphs at once, which is faster."""
        graphs = [(Graph(a), Graph(b)) for a, b in _convert.rows_of_two(pairs, "pairs")]
        parts = [graph._parts for pair in graphs for graph in pair]
        return self._model.match_graphs(parts, [(a.names, b.names) for a, b in graphs])

    @placed
    def soft_matching(self, a: Any, b: Any, *, device: Device | None = None) -> NDArray[np.float64]:
        """The network's output: a share for each left node and each right one."""
        return self._model.soft_matching(Graph(a)._parts, Graph(b)._parts)

    @placed
    def match_images(
        self,
        a: Any,
        points_a: ArrayLike,
        b: Any,
        points_b: ArrayLike,
        *,
        plot: _convert.Path | None = None,
        device: Device | None = None,
    ) -> Matching:
        """Matches given points of two images, taken as `homolog.describe` takes them.

        With `plot`, also draws the pairs as .png or .svg.
        """
        points = [positions(points_a), positions(points_b)]
        return self._model.match_images([picture(a), picture(b)], points, plot)

    def __repr__(self) -> str:
        options = self.options
        return (
            f"CIE({options['in_features']}, width={options['width']}, layer={options['layer']!r})"
        )


class SuperGlue(Model):
    """Learns to match keypoints: SuperGlue (Sarlin, DeTone, Malisiewicz and Rabinovich, CVPR 2020).

    A new model compares plain descriptors until it is trained.

    Args:
        descriptor_size: The length of a descriptor: by default 128, or 256 with `paper`.
        paper: Starts from the paper's 18 layers, instead of the compact model with geometry blocks.
        **options: `layers`, `heads`, `head_size`, `geometry_blocks`, `sinkhorn_iter`, `seed` and
            others; see docs/superglue.md.
    """

    _model: _homolog.SuperGlue

    def __init__(
        self,
        descriptor_size: int | None = None,
        *,
        paper: bool = False,
        device: Device = "cpu",
        **options: Any,
    ) -> None:
        size = {} if descriptor_size is None else {"descriptor_size": descriptor_size}
        self._model = _homolog.SuperGlue.untrained(paper, _convert.options(**size, **options))
        self.to(device)

    @classmethod
    def load(
        cls,
        source: _convert.Path | None = None,
        *,
        sinkhorn_iter: int | None = None,
        device: Device = "cpu",
    ) -> "SuperGlue":
        """Loads a model, by default the one for RootSIFT that comes with homolog.

        Args:
            source: A file that `save` wrote, a folder or hub name in the layout of `transformers`,
                or a `.pth` file in the original layout. The official weights are for non-commercial
                use only.
            sinkhorn_iter: Replaces the model's own count, which is 100 for a `.pth` file.
        """
        count = None if sinkhorn_iter is None else _convert.count(sinkhorn_iter, "sinkhorn_iter")
        model = cls.__new__(cls)
        model._model = _homolog.SuperGlue.load(source, count)
        return model.to(device)

    @placed
    def fit(
        self,
        examples: Iterable[Example],
        *,
        validation: Iterable[Example] = (),
        progress: bool = True,
        **options: Any,
    ) -> History:
        """Trains from the current weights.

        Args:
            examples: `(features_a, features_b, true_pairs)`, with k × 2 indices of keypoints.
                A keypoint in no pair is taken to have no partner.
            validation: Examples on which the F1 score is measured now and then.
            progress: Shows a bar if standard error is a terminal.
            **options: `steps` (1000), `batch_size` (2), `learning_rate`, `time_limit`, `checkpoint`
                and others; see docs/learning.md.
        """
        lists = {"examples": examples, "validation": validation}
        features, found = _indexed(
            lists, lambda side: features_of(side, "features"), lambda _: None
        )
        return self._model.fit(features, found[0], found[1], _convert.options(**options), progress)

    @placed
    def match(
        self,
        a: Features,
        b: Features,
        threshold: float | None = None,
        *,
        device: Device | None = None,
    ) -> Matching:
        """The pairs of keypoints whose confidence exceeds `threshold`.

        By default that is 0.2, as in the paper, and 0.5 for a model with geometry blocks.
        """
        return match_features(a, b, matcher=self, threshold=threshold)

    def __repr__(self) -> str:
        return (
            "SuperGlue({descriptor_size}, layers={layers}, geometry_blocks={geometry_blocks})"
        ).format(**self.options)


class LightGlue(Model):
    """Matches keypoints: LightGlue (Lindenberger, Sarlin and Pollefeys, ICCV 2023).

    Args:
        source: "lightglue" for the published weights for ALIKED, which are downloaded once; a file
            in their layout; or one that `save` wrote.
        depth_confidence: It stops once this share of the keypoints is settled: 0.95 as published.
            None runs every block.
        width_confidence: It drops keypoints that are this sure to have no partner: 0.99 as
            published. None keeps them all.
    """

    _model: _homolog.LightGlue

    def __init__(
        self,
        source: _convert.Path = "lightglue",
        *,
        depth_confidence: float | None | EllipsisType = ...,
        width_confidence: float | None | EllipsisType = ...,
        device: Device = "cpu",
    ) -> None:
        given = ([] if share is ... else [share] for share in (depth_confidence, width_confidence))
        self._model = _homolog.LightGlue.load(source, *given)
        self.to(device)

    @classmethod
    def load(cls, source: _convert.Path = "lightglue", **options: Any) -> "LightGlue":
        """The same as `LightGlue(source, **options)`."""
        return cls(source, **options)

    @placed
    def match(
        self,
        a: Features,
        b: Features,
        threshold: float | None = None,
        *,
        device: Device | None = None,
    ) -> Matching:
        """The pairs whose confidence exceeds `threshold` (0.1). `iterations` counts the blocks."""
        return match_features(a, b, matcher=self, threshold=threshold)

    def __repr__(self) -> str:
        return "LightGlue({descriptor_size}, extractor={extractor!r})".format(**self.options)

"""Finds what corresponds to what, and says how sure it is.

>>> import homolog
>>> left = homolog.Graph.from_edges([("a", "b"), ("b", "c")], directed=True)
>>> right = homolog.Graph.from_edges([("y", "z"), ("x", "y")], directed=True)
>>> homolog.match(left, right).mapping
{'a': 'x', 'b': 'y', 'c': 'z'}
"""

from ._errors import InputError, TooLargeError
from ._homolog import VERSION, Matching

__version__: str = VERSION
__all__ = [
    "Coarsening",
    "Collection",
    "Copies",
    "Distance",
    "Features",
    "Graph",
    "Index",
    "InputError",
    "ManyMatching",
    "Matching",
    "Neighbours",
    "SceneMatches",
    "TooLargeError",
    "Transport",
    "Verified",
    "assign",
    "assign_batch",
    "chebyshev_coefficients",
    "chebyshev_filter",
    "chebyshev_gradients",
    "coarsen",
    "describe",
    "distance",
    "distances",
    "extract",
    "find",
    "heat_kernel",
    "lambda_max",
    "laplacian",
    "match",
    "match_collection",
    "match_features",
    "match_images",
    "match_many",
    "match_points",
    "qap",
    "qap_affinity",
    "qap_file",
    "sinkhorn",
    "spectral_filter",
    "verify",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import dask as dask
    from . import nn as nn
    from . import scipy as scipy
    from ._assign import Transport, assign, assign_batch, sinkhorn
    from ._coarsen import Coarsening, coarsen
    from ._collection import Collection
    from ._describe import describe
    from ._distance import Distance, distance, distances
    from ._find import Copies, find
    from ._graph import Graph
    from ._index import Index, Neighbours
    from ._many import ManyMatching, match_many
    from ._match import match, match_points
    from ._photos import Features, Verified, extract, match_features, match_images, verify
    from ._qap import qap, qap_affinity, qap_file
    from ._scene import SceneMatches, match_collection
    from ._spectral import (
        chebyshev_coefficients,
        chebyshev_filter,
        chebyshev_gradients,
        heat_kernel,
        lambda_max,
        laplacian,
        spectral_filter,
    )
else:
    _PARTS = {
        "_assign": "Transport assign assign_batch sinkhorn",
        "_coarsen": "Coarsening coarsen",
        "_collection": "Collection",
        "_describe": "describe",
        "_distance": "Distance distance distances",
        "_find": "Copies find",
        "_graph": "Graph",
        "_index": "Index Neighbours",
        "_many": "ManyMatching match_many",
        "_match": "match match_points",
        "_photos": "Features Verified extract match_features match_images verify",
        "_qap": "qap qap_affinity qap_file",
        "_scene": "SceneMatches match_collection",
    }

    def __getattr__(name: str) -> object:
        # These import NumPy, which would take the command longer than most of its jobs.
        from importlib import import_module

        if name in ("dask", "nn", "scipy"):
            return import_module(f".{name}", __name__)
        if name not in __all__:
            raise AttributeError(f"module 'homolog' has no attribute {name!r}")
        part = next((part for part, names in _PARTS.items() if name in names.split()), "_spectral")
        globals()[name] = getattr(import_module(f".{part}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "dask", "nn", "scipy", "__version__"]

"""The Dask jobs on one and on two workers of one thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

import networkx as nx

import homolog
from networks import DATA
from timing import Table, duration, timed


def workers() -> Table:
    from distributed import Client

    molecules = homolog.Collection(DATA / "aids" / "graphs.jsonl")
    graphs = [homolog.Graph(nx.gnm_random_graph(300, 1200, seed=k)) for k in range(12)]
    pairs, many = [(a, b) for a in graphs for b in graphs[:4]], graphs * 500
    model, paths = homolog.nn.GMN(cross_attention=False), sorted(DATA.glob("fountain/*.jpg"))
    photos = [*paths, *sorted(DATA.glob("sacre-coeur/*.jpg"))]
    jobs = homolog.dask
    works: list[tuple[str, int, Callable[[Any], object]]] = [
        ("edit distances of molecules", 700**2, lambda c: jobs.distances(c, molecules, molecules)),
        ("matchings of 300 nodes", len(pairs), lambda c: jobs.match_pairs(c, pairs)),
        (
            "graphs of 300 nodes indexed",
            len(many),
            lambda c: jobs.build_index(c, many, model=model),
        ),
        (
            "photographs extracted",
            len(photos),
            lambda c: jobs.match_collection(c, photos, pairs=[]),
        ),
        ("pairs of 11 photographs", 55, lambda c: jobs.match_collection(c, paths)),
    ]
    times = []
    for count in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with Client(n_workers=count, **options) as client:
            times.append([min(timed(partial(own[2], client))[1] for _ in "ab") for own in works])
    return [["work", "one worker", "two", "ratio", "each, on one"]] + [
        [
            f"{count:,} {name}",
            *map(duration, (one, two)),
            f"{one / two:.2f}×",
            duration(one / count),
        ]
        for (name, count, _), one, two in zip(works, *times, strict=True)
    ]

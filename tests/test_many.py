"""Matching many inputs, and sparse problems on two or more."""

import itertools
from functools import partial

import numpy as np
import pytest

import cases
import homolog
from homolog import Graph, InputError, match_many, qap_file


@pytest.mark.parametrize(
    ("count", "noise", "weighted"),
    [(2, 0.05, True), (3, 0.05, True), (12, 0.15, True), (12, 0.05, False)],
)
def test_noisy_copies(count, noise, weighted):
    matrices, orders = cases.copies(count, 24, noise, weighted, 0)
    found = match_many(matrices)
    accuracy, inconsistent = cases.many_scores(found, orders)
    assert accuracy > 97 and inconsistent == 0
    assert np.mean(found.between(0, 1).confidence) > 0.8


def test_unrelated_graphs_are_consistent_but_not_sure():
    found = match_many([cases.copies(1, 24, 0, False, seed)[0][0] for seed in range(6)])
    assert all(len(group) == 6 for group in found.groups)
    assert np.mean(np.concatenate(found.confidence) >= 0.9) < 0.05


def sparse_copies(seed):
    """Eight copies of a geometric graph, which has many near-symmetries, each less some edges."""
    rng = np.random.default_rng(seed)
    places, orders = rng.random((28, 2)), [rng.permutation(28) for _ in range(8)]
    near = np.linalg.norm(places[:, None] - places, axis=2) < 0.33
    halves = [1.0 * np.triu(near & (rng.random(near.shape) > 0.07), 1) for _ in orders]
    return [(a + a.T)[np.ix_(p, p)] for a, p in zip(halves, orders, strict=True)], orders


@pytest.mark.parametrize(
    "copies",
    [sparse_copies, partial(cases.copies, 3, 12, 0.03, False)],
    ids=["geometric", "tiny"],
)
def test_sure_pairs_are_right_where_rivals_fit_as_well(copies):
    right, confidence = [], []
    for seed in range(16):
        matrices, orders = copies(seed)
        found = match_many(matrices)
        for i, j in itertools.combinations(range(len(orders)), 2):
            own = found.between(i, j)
            right.extend(orders[i][own.pairs[:, 0]] == orders[j][own.pairs[:, 1]])
            confidence.extend(own.confidence)
    sure = np.array(confidence) >= 0.9
    assert sure.mean() > 0.4 and np.mean(np.array(right)[sure]) > 0.95


def test_sizes_names_and_labels():
    edges, graphs = cases.random_edges(40, 6), []
    for size in (36, 40, 38, 0, 40):
        own = [
            (f"n{u}", f"n{v}")
            for u, v in np.random.default_rng(size).permutation(edges)
            if max(u, v) < size
        ]
        labels = [int(name[1:]) % 3 for name in dict.fromkeys(itertools.chain(*own))]
        graphs.append(Graph.from_edges(own, labels=labels, directed=True))
    found = match_many(graphs)
    assert all(len(set(group.values())) == 1 for group in found.groups)
    assert len(found.between(0, 3)) == 0
    assert len(match_many(graphs, time_limit=0).between(1, 4)) == graphs[1].node_count
    with pytest.raises(InputError, match="below 5"):
        found.between(0, 5)
    with pytest.raises(InputError, match="two or more"):
        match_many(graphs[:1])


@pytest.mark.parametrize("dimension", [2, 3])
def test_point_sets_with_outliers(dimension):
    rng = np.random.default_rng(0)
    shape = rng.random((30, dimension))
    noisy = (
        np.vstack([shape + rng.normal(0, 0.004, shape.shape), rng.random((5, dimension))])
        for _ in range(6)
    )
    sets, places = zip(*(cases.moved(points, rng) for points in noisy), strict=True)
    found = match_many(sets)
    scores = [
        cases.outlier_scores(found.between(i, j).pairs, np.c_[places[i], places[j]][:30], 35)
        for i, j in itertools.combinations(range(6), 2)
    ]
    assert (np.mean(scores, axis=0) > [0.97, 0.85]).all()


def random_problem(rng, shape):
    pairs = [pair for pair in np.ndindex(*shape) if rng.random() < 0.8]
    edges = rng.integers(0, len(pairs), (3 * len(pairs), 2)).tolist()
    costs, joint = rng.normal(size=len(pairs)).round(3), rng.normal(size=len(edges)).round(3)
    lines = [f"p {shape[0]} {shape[1]} {len(pairs)} {len(edges)}"]
    lines += [f"a {k} {i} {a} {costs[k]}" for k, (i, a) in enumerate(pairs)]
    lines += [f"e {p} {q} {cost}" for (p, q), cost in zip(edges, joint, strict=True)]

    def value(chosen):
        on = np.array([pair in chosen for pair in pairs])
        return costs @ on + joint @ on[edges].all(axis=1) if on.sum() == len(chosen) else np.inf

    return "\n".join(lines) + "\n", value


def matchings(n, m):
    rows = {own for own in itertools.permutations([*range(m), *[None] * n], n)}
    return [{pair for pair in enumerate(own) if pair[1] is not None} for own in rows]


@pytest.mark.parametrize("seed", range(20))
def test_sparse_problems_equal_brute_force(seed, tmp_path):
    text, value = random_problem(np.random.default_rng(seed), (4, 5))
    (tmp_path / "problem.dd").write_text("c a comment\n" + text + "i0 0 1.5 2\n")
    values = [own for own in map(value, matchings(4, 5)) if own < np.inf]
    for maximize, best in [(False, min), (True, max)]:
        found = qap_file(tmp_path / "problem.dd", maximize=maximize)
        assert found.objective == pytest.approx(best(values)) == value(set(found.mapping.items()))


@pytest.mark.parametrize("seed", range(10))
def test_many_sparse_problems_equal_brute_force(seed, tmp_path):
    rng, ends = np.random.default_rng(seed), [(0, 1), (1, 2), (0, 2)]
    texts, values = zip(*(random_problem(rng, (3, 3)) for _ in ends), strict=True)
    path = tmp_path / "many.txt"
    path.write_text(
        "".join(f"gm {g} {h}\n{text}" for (g, h), text in zip(ends, texts, strict=True))
    )

    def total(ab, bc, ac):
        closed = all(
            ((a, b) in ab) + ((b, c) in bc) + ((a, c) in ac) != 2 for a, b, c in np.ndindex(3, 3, 3)
        )
        return (
            sum(value(own) for value, own in zip(values, (ab, bc, ac), strict=True))
            if closed
            else np.inf
        )

    found = match_many(path)
    assert found.objective == pytest.approx(
        total(*(set(found.between(*own).mapping.items()) for own in ends))
    )
    assert found.objective == pytest.approx(
        min(itertools.starmap(total, itertools.product(matchings(3, 3), repeat=3)))
    )
    with pytest.raises(InputError, match="match_many"):
        qap_file(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p 2 2 1 0\na 0 0 2 1", "line 2: 2 is out of range"),
        ("p 2 2 1 0\na 1 0 0 1", "line 2: 1 is out of range"),
        ("p 2 2 1 1\na 0 0 0 1\n\ne 0 -1 1", "line 4: -1 is out of range"),
        ("c\np 2 2 2 0\na 0 0 0 1", "line 2: it states 2 pairs, but 1 follow"),
        ("p 2 2 1 3\na 0 0 0 1", "line 1: it states 3 edges"),
        ("p 2 2 2 0\na 0 0 0 1\na 1 0 0 1", "line 3: this pair is already on line 2"),
        ("p 2 2 1 0\na 0 0 0 nan", "line 2: .* cannot be read"),
        ("a 0 0 0 1", "line 1: the problem has no counts"),
        ("gm 0 1\np 1 1 0 0\ngm 1 2\np 2 1 0 0", "line 3: graph 1 has 2 nodes here"),
        ("p 4000000000 4000000000 0 0", "memory"),
        ("3\n0 1 2\n1 0\n2 1 0\n0 1 2\n1 0 2\n2 1 0", "line 3: two 3 × 3 matrices"),
        ("2\n0 1\n1 0\n0 1", "line 4: two 2 × 2 matrices"),
    ],
)
def test_faults_are_named_by_line(text, message, tmp_path):
    (tmp_path / "problem").write_text(text)
    with pytest.raises(InputError, match=message):
        qap_file(tmp_path / "problem")


def test_the_commands(run, tmp_path):
    for name in ("abc", "pqr", "zyx"):
        (tmp_path / f"{name}.csv").write_text("source,target\n{0},{1}\n{1},{2}\n".format(*name))
    rows = run("match-many", "abc.csv", "pqr.csv", "zyx.csv", "--directed").split()
    assert rows[:4] == [
        "group,input,node,confidence",
        "0,abc.csv,a,1",
        "0,pqr.csv,p,1",
        "0,zyx.csv,z,1",
    ]
    assert "only input" in run("match-many", "abc.csv", status=1)
    (tmp_path / "two.dd").write_text("p 2 3 2 1\na 0 0 2 1\na 1 1 0 1\ne 0 1 -3\n")
    assert run("qap", "two.dd") == "left,right\n0,2\n1,0\n"
    assert run("match-many", "two.dd").split()[1:3] == ["0,0,0", "0,1,2"]


def test_real_problems(data):
    listed = {
        "opengm1": -170.6371,
        "qap_000": -94.1772,
        "hotel": -13.866,
        "house": -147.517,
        "synthetic": -558.479,
    }
    for name, best in listed.items():
        (path,) = (data / "dd").glob(f"{name}*")
        solve = homolog.qap_file if path.suffix == ".dd" else match_many
        assert solve(path).objective < best + 5e-4

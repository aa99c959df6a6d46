import itertools
import json

import numpy as np
import pytest
from scipy.stats import special_ortho_group

import cases
import homolog


def moved(points, jitter):
    """The points turned, scaled, shifted and shuffled, and each one's new index."""
    rng, dimension = np.random.default_rng(1), points.shape[1]
    linear = 300 * special_ortho_group.rvs(dimension, random_state=1)
    order = rng.permutation(len(points))
    noisy = points + jitter * rng.normal(size=points.shape)
    return (noisy @ linear.T + 1000)[order], np.argsort(order), linear


@pytest.mark.parametrize(
    ("dimension", "method"), [(2, "auto"), (3, "auto"), (2, "rrwm"), (2, "softassign")]
)
def test_recovers_pairs_and_transform(dimension, method):
    a = np.random.default_rng(0).random((80, dimension))
    b, truth, linear = moved(a, 0.002)
    found = homolog.match_points(a, b, method=method)
    right = found.pairs[:, 1] == truth
    assert right.mean() >= 0.95
    assert right[found.confidence >= 0.9].all()
    assert np.mean(found.confidence >= 0.9) > 0.8
    np.testing.assert_allclose(found.transform[:-1, :-1], linear, atol=3)
    errors = a @ found.transform[:-1, :-1].T + found.transform[:-1, -1] - b[found.pairs[:, 1]]
    assert found.objective == pytest.approx(np.sqrt((errors**2).sum(1).mean()))


def test_graphs_of_points_match_in_any_units():
    a = np.random.default_rng(0).random((60, 2))
    b, truth, _ = moved(a, 0.002)
    for kind in ("delaunay", "knn"):
        graphs = [homolog.Graph.from_points(points, kind=kind) for points in (a, b)]
        assert np.mean(homolog.match(*graphs, method="rrwm").pairs[:, 1] == truth) >= 0.95


def test_partial_leaves_out_strays():
    a = np.random.default_rng(0).random((70, 2))
    b, truth, _ = moved(a[6:], 0.002)
    found = homolog.match_points(a[:-6], b, partial=True)
    assert np.mean(np.r_[np.full(6, -1), truth][found.pairs[:, 0]] == found.pairs[:, 1]) > 0.9
    assert len(found) >= 55


def test_no_confidence_without_a_unique_answer():
    rng, grid = np.random.default_rng(0), np.indices((5, 5)).reshape(2, -1).T[:, ::-1] * 1.0
    assert homolog.match_points(rng.random((50, 2)), rng.random((50, 2))).confidence.max() < 0.1
    found = homolog.match_points(grid, moved(grid, 0)[0])
    assert found.objective < 1e-6
    assert np.median(found.confidence) == pytest.approx(0.25, abs=0.05)


def test_a_mirror_symmetric_shape_is_turned_and_not_flipped():
    half = np.random.default_rng(0).random((15, 2)) + 0.05
    a = np.r_[half, half * [-1, 1]]
    b, truth, _ = moved(a, 0.001)
    assert homolog.match_points(a, b).pairs[:, 1].tolist() == truth.tolist()


def test_degenerate_sets():
    line = np.outer(np.arange(12) ** 2, [1, 2])
    sets = [
        np.empty((0, 2)),
        [[1, 2]],
        [[0, 0], [1, 1]],
        np.ones((7, 2)),
        line,
        np.r_[line, line],
        line * 1e150,
    ]
    for a, b, partial in itertools.product(sets, sets, (False, True)):
        found = homolog.match_points(a, b, partial=partial)
        assert partial or len(set(found.pairs[:, 1])) == min(len(a), len(b))
        assert ((found.confidence >= 0) & (found.confidence <= 1)).all()
        assert np.isfinite(found.transform).all()
    with pytest.raises(homolog.InputError, match=r"b: points\[1, 0\] is NaN"):
        homolog.match_points(line, [[0, 0], [np.nan, 0]])


def test_house_landmarks(data):
    frames = [
        np.array(f["keypoints"])
        for f in json.loads((data / "cmu-house" / "keypoints.json").read_text())
    ]
    for first, second in [(0, 50), (30, 100), (5, 85)]:
        b, truth, _ = moved(frames[second], 0)
        assert homolog.match_points(frames[first], b).pairs[:, 1].tolist() == truth.tolist()


@pytest.mark.parametrize(("dimension", "count"), [(2, 30), (3, 10)])
def test_outliers_stay_unmatched(dimension, count):
    rng, scores = np.random.default_rng(0), []
    for _ in range(count):
        a, b, truth = cases.with_outliers(rng, dimension)
        scores.append(cases.outlier_scores(homolog.match_points(a, b).pairs, truth, len(a)))
    assert (np.mean(scores, axis=0) >= [0.98, 0.9]).all()
    assert len(homolog.match_points(a, b, partial=False)) == len(a)


@pytest.mark.parametrize("dimension", [2, 3])
def test_clouds_too_large_for_all_pairs(dimension):
    a, b, truth = cases.with_outliers(np.random.default_rng(0), dimension, 24_000, 6000, 1e-4)
    found = homolog.match_points(a, b)
    assert (np.array(cases.outlier_scores(found.pairs, truth, len(a))) >= [0.98, 0.9]).all()
    assert np.median(found.confidence) > 0.9


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_whole_copy_takes_one_start(dimension, mirror):
    rng = np.random.default_rng(dimension)
    a = rng.random((40, dimension))
    b, truth = cases.moved(a * [mirror, 1, 1][:dimension] + rng.normal(0, 5e-4, a.shape), rng)
    found = homolog.match_points(a, b)
    assert (found.pairs[:, 1].tolist(), found.iterations) == (truth.tolist(), 1)
    assert np.sign(np.linalg.det(found.transform)) == mirror

import csv
import itertools

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import homolog

METHODS = ["auto", "spectral", "rrwm", "ipfp", "faq", "softassign"]


def value(a, b, linear, pairs):
    rows, columns = np.array(pairs).T
    return (a[np.ix_(rows, rows)] * b[np.ix_(columns, columns)]).sum() + linear[rows, columns].sum()


def matchings(n, m):
    if n > m:
        return [[(i, j) for j, i in pairs] for pairs in matchings(m, n)]
    return [list(enumerate(columns)) for columns in itertools.permutations(range(m), n)]


def problem(n, m):
    rng = np.random.default_rng([n, m])
    return rng.normal(size=(n, n)), rng.normal(size=(m, m)), rng.normal(size=(n, m))


def affinity(a, b, linear):
    return np.kron(b, a) + np.diag(linear.T.ravel())


@pytest.mark.parametrize("shape", [(1, 1), (6, 6), (3, 7), (6, 4)])
def test_tiny_problems_equal_brute_force(shape):
    a, b, linear = problem(*shape)
    values = [value(a, b, linear, pairs) for pairs in matchings(*shape)]
    assert homolog.qap(a, b, linear=linear).objective == pytest.approx(min(values))
    for found in (
        homolog.qap(a, b, linear=linear, maximize=True),
        homolog.qap_affinity(affinity(a, b, linear), shape),
    ):
        assert (found.objective, found.status) == (pytest.approx(max(values)), "optimal")
        assert found.objective == pytest.approx(value(a, b, linear, found.pairs))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(20, 20), (14, 22), (22, 15)])
def test_methods_keep_seeds_and_beat_chance(method, shape):
    a, b, linear = problem(*shape)
    for sign in (1, -1):
        found = homolog.qap(
            a, b, linear=linear, maximize=sign > 0, seeds={9: 2, 1: 11}, method=method
        )
        assert {9: 2, 1: 11}.items() <= found.mapping.items()
        assert len(set(found.pairs[:, 1])) == min(shape)
        assert found.objective == pytest.approx(value(a, b, linear, found.pairs))
        assert sign * found.objective > (0 if method == "spectral" else 25)


@pytest.mark.parametrize("shape", [(16, 16), (12, 17)])
def test_no_swap_improves_auto(shape):
    a, b, linear = problem(*shape)
    found = homolog.qap(a, b, linear=linear)
    for first, second in itertools.combinations(range(shape[1]), 2):
        swapped = [(i, {first: second, second: first}.get(j, j)) for i, j in found.pairs]
        assert value(a, b, linear, swapped) >= found.objective - 1e-9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(15, 15), (12, 15), (15, 12)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_affinity_recovers_a_planted_matching(method, shape, form):
    rng = np.random.default_rng(0)
    whole = rng.random((15, 15))
    p, q = rng.permutation(15)[: shape[0]], rng.permutation(15)[: shape[1]]
    a, b = whole[np.ix_(p, p)], whole[np.ix_(q, q)]
    k = abs(np.kron(np.ones_like(b), a) - np.kron(b, np.ones_like(a))) < 0.01
    found = homolog.qap_affinity(form(k * 1e-3), shape, method=method)
    assert p[found.pairs[:, 0]].tolist() == q[found.pairs[:, 1]].tolist()


def test_units_do_not_matter():
    a, b, linear = problem(18, 18)
    scaled = homolog.qap(a * 2.0**-300, b * 2.0**200, linear=linear * 2.0**-100)
    assert scaled.mapping == homolog.qap(a, b, linear=linear).mapping


def test_scipy_drop_in_is_as_good_as_scipy():
    ours, theirs = 0, 0
    for size in range(20, 30):
        a, b, _ = map(abs, problem(size, size))
        options = {"maximize": True, "partial_match": np.array([[3, 5]])}
        found = homolog.scipy.quadratic_assignment(a, b, options=options)
        assert found.col_ind[3] == 5
        assert found.fun == pytest.approx((a * b[np.ix_(found.col_ind, found.col_ind)]).sum())
        ours += found.fun
        theirs += scipy.optimize.quadratic_assignment(a, b, options=options).fun
        for method, more in [("2opt", {"partial_guess": [[0, 1]]}), ("faq", {"P0": "randomized"})]:
            other = homolog.scipy.quadratic_assignment(a, b, method, {**options, **more, "rng": 0})
            assert other["col_ind"][3] == 5
    assert ours > 0.995 * theirs


def test_bad_input_is_named():
    a, b, linear = problem(4, 5)
    for options, message in [
        ({"linear": linear.T}, "linear: it is 5 × 4"),
        ({"seeds": [(0, 1), (2, 1)]}, "paired with both"),
        ({"seeds": [(0, 5)]}, r"seeds\[0\]"),
        ({"method": "best"}, "best"),
        ({"method": {"name": "rrwm", "alpha": 2}}, "alpha"),
        ({"method": {"name": "rrwm", "gamma": 2}}, "gamma"),
    ]:
        with pytest.raises(homolog.InputError, match=message):
            homolog.qap(a, b, **options)
    huge = scipy.sparse.eye(10**6)
    with pytest.raises(homolog.TooLargeError):
        homolog.qap(huge, huge)


def test_qaplib(data):
    with (data / "qaplib" / "best_known.csv").open() as file:
        best = {row["name"]: float(row["best_known"]) for row in csv.DictReader(file)}
    for name in ("chr12a", "had20", "nug30", "bur26a"):
        found = homolog.qap_file(data / "qaplib" / f"{name}.dat")
        assert best[name] <= found.objective <= 1.01 * best[name]
    assert homolog.qap_file(data / "formats" / "esc8b.dat").objective == 8


def test_no_time_to_start_still_gives_a_valid_answer():
    rng = np.random.default_rng(0)
    a, b = rng.random((620, 620)), rng.random((600, 600))
    found = homolog.qap(a, b, seeds={7: 3}, time_limit=0)
    rows, columns = found.pairs.T
    assert (found.status, found.mapping[7], sorted(columns)) == ("time_limit", 3, list(range(600)))
    wanted = np.sum(a[np.ix_(rows, rows)] * b[np.ix_(columns, columns)])
    assert found.objective == pytest.approx(wanted)


def test_no_time_to_start_keeps_the_given_start():
    rng = np.random.default_rng(0)
    a, b, order = rng.random((300, 300)), rng.random((300, 300)), rng.permutation(300)
    found = homolog.qap(a, b, start=np.eye(300)[order], time_limit=0)
    assert (found.method, found.pairs[:, 1].tolist()) == ("local search", order.tolist())

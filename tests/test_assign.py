import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from scipy.optimize.tests import test_linear_assignment as scipy_suite
from scipy.spatial.distance import cdist

import homolog

KINDS = {
    "uniform": lambda rng, n, m: rng.random((n, m)),
    "distances": lambda rng, n, m: cdist(rng.random((n, 2)), rng.random((m, 2)), "sqeuclidean"),
    "apart": lambda rng, n, m: cdist(rng.normal(size=(n, 3)), rng.normal(2, 0.3, (m, 3))),
    "ties": lambda rng, n, m: rng.integers(0, 4, (n, m)),
    "integers": lambda rng, n, m: rng.integers(-1000, 1000, (n, m)),
    "products": lambda rng, n, m: np.outer(np.arange(n), np.arange(m)),
    "rank one": lambda rng, n, m: np.outer(rng.random(n), rng.random(m)),
    "wide range": lambda rng, n, m: np.exp(12 * rng.normal(size=(n, m))),
    "big stand-ins": lambda rng, n, m: np.where(rng.random((n, m)) < 0.7, 1e15, rng.random((n, m))),
    "float32": lambda rng, n, m: rng.random((n, m), np.float32),
}


def best_total(cost, maximize=False):
    return cost[scipy.optimize.linear_sum_assignment(cost, maximize)].astype(float).sum()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(7, 7), (90, 61), (450, 450), (300, 700)])
@pytest.mark.parametrize("maximize", [False, True])
def test_equals_scipy(kind, shape, maximize):
    cost = KINDS[kind](np.random.default_rng(shape), *shape)
    found = homolog.assign(cost, maximize=maximize)
    assert len(set(found.pairs[:, 1])) == len(found) == min(shape)
    assert found.objective == pytest.approx(best_total(cost, maximize), rel=1e-10)


@pytest.mark.parametrize("size", [12, 500, 1200])
@pytest.mark.parametrize("per_row", [1.5, 8])
def test_forbidden_pairs_leave_the_cheapest_largest_matching(size, per_row):
    rng = np.random.default_rng(size)
    allowed, values = rng.random((size, size)) < per_row / size, 0.1 + rng.random((size, size))
    rows, columns = scipy.optimize.linear_sum_assignment(np.where(allowed, values, 1e5))
    used = allowed[rows, columns]
    for cost in (np.where(allowed, values, np.inf), scipy.sparse.csr_array(values * allowed)):
        found = homolog.assign(cost)
        assert len(found) == used.sum()
        assert found.objective == pytest.approx(values[rows, columns][used].sum())


@pytest.mark.parametrize("shape", [(9, 14), (500, 450), (500, 500)])
def test_max_cost_acts_inside_the_solve(shape):
    cost, limit = KINDS["distances"](np.random.default_rng(0), *shape), 0.5 / shape[0]
    for form in (np.asarray, scipy.sparse.coo_array):
        found = homolog.assign(form(cost), max_cost=limit)
        assert found.objective - limit * len(found) == pytest.approx(
            best_total(np.minimum(cost - limit, 0))
        )


@pytest.mark.parametrize(("base", "dtype"), [(2**62, np.int64), (2**64 - 100, np.uint64)])
def test_large_integers_are_exact(base, dtype):
    small = np.random.default_rng(0).integers(0, 50, (30, 30))
    found = homolog.assign(small.astype(dtype) + dtype(base))
    assert found.objective == 30 * base + int(best_total(small))


def test_layout_type_and_scale_do_not_change_the_pairs():
    cost = np.random.default_rng(0).permutation(56).reshape(7, 8) ** 2 % 101
    packed = np.zeros(cost.shape, [("pad", "u1"), ("cost", "f8")])
    packed["cost"] = cost
    forms = [cost.astype(kind) for kind in ("i1", "u2", ">i4", "f2", "f4", ">f8", object)]
    forms += [np.asfortranarray(cost), cost[::-1, ::-1].copy()[::-1, ::-1], packed["cost"]]
    forms += [cost * 2.0**1000, cost * 2.0**-1060, cost.tolist()]
    for form in forms:
        assert homolog.assign(form).mapping == homolog.assign(cost).mapping


def test_batch_equals_its_members():
    rng = np.random.default_rng(0)
    ragged = [rng.random((k, 5)) for k in range(9)]
    for costs in (rng.random((300, 6, 5)), ragged, [*ragged, np.eye(3, dtype=int)], []):
        found = homolog.assign_batch(costs, maximize=True)
        assert [m.mapping for m in found] == [
            homolog.assign(c, maximize=True).mapping for c in costs
        ]


def test_errors_name_the_place():
    costs = np.ones((200, 9, 9))
    costs[150, 2, 3] = np.nan
    with pytest.raises(homolog.InputError, match=r"costs\[150, 2, 3\] is NaN"):
        homolog.assign_batch(costs)
    for bad in ([[1, 2], [3]], [1, 2], [["a"]], [[1j]], np.ma.masked_equal([[1, 2]], 2)):
        with pytest.raises(homolog.InputError, match="cost: "):
            homolog.assign(bad)
    with pytest.raises(homolog.TooLargeError, match="GB"):
        homolog.assign(np.broadcast_to(1.0, (10**6, 10**6)))


@pytest.mark.parametrize("name", [name for name in vars(scipy_suite) if name.startswith("test_")])
def test_scipys_own_suite(name, monkeypatch):
    monkeypatch.setattr(scipy_suite, "linear_sum_assignment", homolog.scipy.linear_sum_assignment)
    test = getattr(scipy_suite, name)
    tables = [
        mark.args[1] for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"
    ]
    if name == "test_linear_sum_assignment_small_inputs" and not tables:
        pytest.fail("SciPy's suite changed its shape")
    for arguments in tables[0] if tables else [()]:
        test(*arguments)


@pytest.mark.parametrize("shared", [0, 0.01, 100])
def test_wide_costs_whether_or_not_rows_want_the_same_columns(shared):
    rng = np.random.default_rng(0)
    cost = rng.random((120, 450)) + shared * rng.random(450)
    cost[rng.random(cost.shape) < 0.1] = np.inf
    wanted = cost[scipy.optimize.linear_sum_assignment(cost)].sum()
    assert homolog.assign(cost).objective == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize("shape", [(500, 500), (450, 600), (200, 900), (900, 200)])
def test_each_first_pass_refuses_bad_entries_and_scales_extreme_ones(shape):
    cost = np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape).astype(float)
    for scale in (2.0**1000, 2.0**-1060):
        assert cost[tuple(homolog.assign(cost * scale).pairs.T)].sum() == best_total(cost)
    for bad in (np.nan, -np.inf):
        cost[190, 170] = bad
        with pytest.raises(homolog.InputError, match=r"cost\[190, 170\] is"):
            homolog.assign(cost)


def test_stand_ins_for_forbidden_pairs_do_not_drown_the_real_costs():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = 12, rng.integers(12, 16)
        allowed, values = rng.random(shape) < 0.15, rng.random(shape)
        allowed[range(12), rng.permutation(12)] = True
        found = homolog.assign(np.where(allowed, values, 1e18))
        assert found.objective == pytest.approx(best_total(np.where(allowed, values, np.inf)))

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import homolog

COMMAND = Path(sys.executable).with_name("homolog")


@pytest.mark.parametrize("dtype", ["f8", ">f4", "i2", "u8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_wheels_command_reads_npy(tmp_path, dtype, order):
    np.save(tmp_path / "cost.npy", np.array([[9, 1, 9], [9, 9, 2]], dtype, order=order))
    done = subprocess.run(
        [COMMAND, "assign", tmp_path / "cost.npy"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "left,right\n0,1\n1,2\n")


def test_a_cut_npy_is_refused(tmp_path):
    np.save(path := tmp_path / "cost.npy", np.ones((9, 9)))
    path.write_bytes(path.read_bytes()[:-8])
    done = subprocess.run([COMMAND, "assign", path], capture_output=True, text=True)
    assert done.returncode == 1
    assert "cut short" in done.stderr


def test_numpy_is_the_only_import():
    script = "import homolog, sys; homolog.match([[1]], [[1]]); homolog.scipy; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "networkx", "pandas", "igraph", "rdkit", "torch"} & set(modules)


def test_every_name_is_there():
    assert all(getattr(homolog, name).__name__ == name for name in homolog.__all__)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: homolog.match(g, {}), "b: adjacency matrix: it has the type dict"),
        (lambda g: homolog.match(g, g, seeds=3), "seeds: it has the type int"),
        (lambda g: homolog.match(g, g, time_limit="5"), "time_limit: it has the type str"),
        (lambda g: homolog.find(g, g, time_limit="5"), "time_limit: it has the type str"),
        (lambda g: homolog.assign(g), "cost: it has the type Graph"),
        (lambda g: homolog.assign([["1"]]), "cost: it has text"),
        (lambda g: homolog.match_many(g), "graphs: it has the type Graph"),
        (lambda g: homolog.distance(g, g, costs=2), "costs: it has the type int"),
        (lambda g: homolog.Index([g]), "use Index.build"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, message):
    with pytest.raises(homolog.InputError, match=message):
        call(homolog.Graph.from_edges([(0, 1)]))

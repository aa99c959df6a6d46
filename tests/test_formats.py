"""Graph files, against what NetworkX and SciPy write and read."""

import gzip
import json
import resource
import subprocess
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from conftest import COMMAND

import homolog
from homolog import Graph, InputError

SAMPLES = Path(__file__).parent / "data" / "formats"
WRITERS = {
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "json": lambda graph, path: path.write_text(
        json.dumps(nx.node_link_data(graph, edges="links"))
    ),
}


def held(graph):
    """Everything in a graph, by name."""
    names = graph.names or range(graph.node_count)
    ends = [
        (tuple if graph.directed else frozenset)(names[end] for end in edge) for edge in graph.edges
    ]
    weights = [1] * len(ends) if graph.weights is None else graph.weights.tolist()

    def named(keys, columns):
        return {
            name: dict(zip(keys, np.asarray(own).tolist(), strict=True))
            for name, own in columns.items()
        }

    attributes = named(names, graph.node_attributes), named(ends, graph.edge_attributes)
    return set(names), graph.directed, dict(zip(ends, weights, strict=True)), *attributes


def example(directed):
    graph = nx.gnm_random_graph(8, 12, 0, directed)
    graph.add_edge(2, 2)
    graph.add_node(8)
    for node, data in graph.nodes.items():
        data.update(kind="xé<&"[node % 4], size=node / 2)
    for (u, v), data in graph.edges.items():
        data.update(weight=u + v + 0.5, bond=str(u % 2), span=u * v)
    return nx.relabel_nodes(
        graph, dict(enumerate(["007", "7", "a b", 'say "x"', "神経", "=1", "<&>", "a,b", "alone"]))
    )


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("ending", WRITERS)
def test_described_formats_keep_everything(ending, directed, tmp_path):
    WRITERS[ending](example(directed), path := tmp_path / f"graph.{ending}")
    (tmp_path / f"graph.{ending}.gz").write_bytes(gzip.compress(path.read_bytes()))
    (tmp_path / "unnamed").write_text(path.read_text(), "utf-16")
    for name in (path.name, path.name + ".gz", "unnamed"):
        assert held(Graph.read(tmp_path / name)) == held(Graph(example(directed)))
    assert homolog.distance(path, example(directed)).value == 0
    content = path.read_bytes().rstrip()
    for length in range(60, len(content), 37):
        path.write_bytes(content[:length].decode(errors="ignore").encode())
        with pytest.raises(InputError, match="cut short"):
            Graph.read(path)


@pytest.mark.parametrize("mirror", [0, 1, -1])
def test_matrix_formats(mirror, tmp_path):
    matrix = scipy.sparse.random(7, 7, 0.3, random_state=0).toarray().round(3)
    matrix += mirror * matrix.T
    for layout in ("csr", "csc", "coo", "dia"):
        scipy.sparse.save_npz(
            tmp_path / f"{layout}.npz", scipy.sparse.csr_array(matrix).asformat(layout)
        )
    np.savez_compressed(tmp_path / "dense.npz", matrix)
    np.savetxt(tmp_path / "plain.txt", matrix)
    scipy.io.mmwrite(tmp_path / "dense.mtx", matrix)
    scipy.io.mmwrite(tmp_path / "sparse.mtx", scipy.sparse.coo_array(matrix))
    for path in list(tmp_path.iterdir()):
        (zipped := Path(f"{path}.gz")).write_bytes(gzip.compress(path.read_bytes()))
        assert held(Graph.read(path)) == held(Graph.read(zipped)) == held(Graph(matrix))
    for name in ("csr.npz", "sparse.mtx"):
        (path := tmp_path / name).write_bytes(path.read_bytes()[:-40])
        with pytest.raises(InputError, match="cut short"):
            Graph.read(path)


@pytest.mark.parametrize("names", ["ab", "abc", "abcdef", ["10", "007", "7", "3", "1"]])
@pytest.mark.parametrize("corner", [None, "cell"])
def test_adjacency_tables(names, corner, tmp_path):
    values = np.random.default_rng(0).integers(0, 3, (len(names),) * 2) / 2
    frame, path = pd.DataFrame(values, list(names), list(names)), tmp_path / "table.csv"
    frame.iloc[:, ::-1].rename_axis(corner).to_csv(path, sep=";", decimal=",")
    assert held(Graph.read(path)) == held(Graph(frame))
    assert (
        held(Graph(frame))[2] == held(Graph(nx.from_pandas_adjacency(frame, nx.DiGraph)))[2]
        or not Graph(frame).directed
    )


def test_files_as_other_programs_write_them():
    arcs = {("a&b", "007"): 2, ("007", "a&b"): 2, ("007", "7"): 0.5}
    colours = {"colour": {"a&b": "réd <1&2", "007": "grey", "7": "grey"}}
    assert held(Graph(SAMPLES / "mixed.graphml")) == ({"a&b", "007", "7"}, True, arcs, colours, {})
    assert held(Graph(SAMPLES / "plain.gexf"))[2:4] == (
        {("a", "b"): 4},
        {"size": {"a": [3], "b": [1]}},
    )
    assert held(Graph(SAMPLES / "bare.gml"))[2] == {
        frozenset("ab"): 2,
        frozenset(["b", "c & d"]): 3,
    }
    assert held(Graph(SAMPLES / "d3.json"))[2:4] == (
        {frozenset("ab"): 3},
        {"group": {"a": "1", "b": "2"}},
    )
    assert held(Graph(SAMPLES / "cornerless.txt"))[2] == {("a", "b"): 1, ("b", "c"): 2}
    assert held(Graph(SAMPLES / "symmetric.mtx"))[2] == {frozenset([0, 1]): 0.5, frozenset([2]): -1}


def test_columns_by_name_and_standard_input(run, tmp_path):
    (path := tmp_path / "edges.csv").write_text("Source,n,Sender,Receiver\nlab,2,a,b\nlab,3,b,c\n")
    graph = Graph.read(path, source="sender", target="RECEIVER", weight="n", directed=True)
    assert held(graph)[2] == {("a", "b"): 2, ("b", "c"): 3}
    with pytest.raises(InputError, match='no column "count"'):
        Graph.read(path, weight="count")
    chosen = [f"--column={own}" for own in ("source=sender", "target=receiver", "weight=n")]
    command = [COMMAND, "match", "-", path, *chosen]
    done = subprocess.run(command, input=gzip.compress(path.read_bytes()), capture_output=True)
    assert done.stdout.split()[1:] == [b"a,a,1.0000", b"b,b,1.0000", b"c,c,1.0000"]
    assert b"\x1b" not in done.stderr and len(done.stderr.splitlines()) == 1


BOMBS = {
    "huge.mtx": (
        b"%%MatrixMarket matrix coordinate real general\n1000000000000 1000000000000 1\n1 1 1",
        "below 2³²",
    ),
    "large.mtx": (
        b"%%MatrixMarket matrix coordinate real general\n1000000000 1000000000 1\n1 1 1",
        "memory",
    ),
    "huge.json": (b'{"n": 1000000000000, "edges": []}', "memory"),
    "entities.graphml": (
        b'<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><graphml/>',
        "entities",
    ),
    "deep.graphml": (b"<graphml>" + b"<a>" * 100_000, "nested"),
    "deep.gml": (b"graph [" + b"a [" * 100_000, "nested"),
    "deep.json": (b'{"nodes": ' + b"[" * 100_000, "recursion limit"),
    "bomb.csv.gz": (gzip.compress(b"a,b\n" * 2**22) * 300, "memory"),
    "bomb.graphml.gz": (gzip.compress(b" " * 2**24) * 300, "memory"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_bombs_are_refused_in_little_memory(name, tmp_path):
    (path := tmp_path / name).write_bytes(BOMBS[name][0])
    done = subprocess.run(
        [COMMAND, "match", path, path, "--threads", "2"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
    )
    assert done.returncode == 1 and BOMBS[name][1] in done.stderr


def test_real_files(data):
    folder = data / "formats"
    readers = {"graphml": nx.read_graphml, "el": nx.read_edgelist}
    for ending, read in readers.items():
        for path in folder.glob(f"*.{ending}"):
            assert [set(part) for part in held(Graph(path))[:3:2]] == [
                set(part) for part in held(Graph(read(path)))[:3:2]
            ]
    assert (
        repr(Graph(folder / "LesMiserables.gexf")) == "<Graph of 77 nodes and 254 edges, directed>"
    )
    assert held(Graph(folder / "timeframe1.gexf"))[2] == {("1", "2"): 1, ("1", "3"): 2}
    for path in folder.glob("*.mtx"):
        assert held(Graph(path)) == held(Graph(scipy.io.mmread(path, spmatrix=False)))
    assert held(Graph(folder / "syeast0.gml")) == held(Graph(folder / "syeast0.el"))
    for name, size in {
        "karate": (34, 78),
        "celegansneural": (297, 2345),
        "polblogs": (1490, 19025),
    }.items():
        graph = Graph(folder / f"{name}.gml")
        assert (graph.node_count, graph.edge_count) == size
    with pytest.raises(InputError, match="cut short"):
        Graph(folder / "syeast0.xml")
    assert homolog.qap_file(folder / "esc8b.dat").objective == 8


def test_smiles_and_meshes_are_not_taken_for_tables(run, tmp_path):
    (tmp_path / "a.smi").write_text("CCO ethanol\nCCN ethylamine\n")
    (tmp_path / "a.ply").write_text("ply\nformat ascii 1.0\n")
    assert "to SDF" in run("index", "a.smi", "-o", "index", status=1)
    assert "x,y,z" in run("match-points", "a.ply", "a.ply", status=1)

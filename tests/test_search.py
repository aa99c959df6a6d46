"""Collections, the index, and their verbs."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import homolog
from homolog import Collection, Index
from homolog.nn import GMN

COMMAND = Path(sys.executable).with_name("homolog")
DATA = Path(__file__).parent / "data"
GRAPHS, MOLECULES = DATA / "graphs.jsonl", DATA / "molecules.sdf"


def random_graphs(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        homolog.Graph.from_edges(
            rng.integers(n, size=(n, 2)), labels=rng.choice(list("CCNO" + "X" * seed), n)
        )
        for n in rng.integers(1, 9, count)
    ]


@pytest.mark.parametrize("source", [GRAPHS, MOLECULES])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("zipped", [False, True])
def test_files_give_their_graphs(tmp_path, source, encoding, zipped):
    content = (source.read_text() + "\n\n").replace("\n", "\r\n").encode(encoding)
    path = tmp_path / (source.name.upper() + ".gz" * zipped)
    path.write_bytes(gzip.compress(content) if zipped else content)
    found = Collection(path, where={"kind": "acid"})
    wanted = homolog.Graph.from_edges([(0, 1), (1, 2)], labels="OCO", edge_labels=[2, 1])
    assert (found.names[-1], homolog.distance(found[-1], wanted).value) == ("formic acid", 0)
    assert homolog.distance(Collection(path)[0], Collection(GRAPHS)[0]).value == 0


def test_a_json_list_with_real_indices_is_read(tmp_path):
    records = [json.loads(line, parse_int=float) for line in GRAPHS.read_text().splitlines()]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=2))
    assert not homolog.distances(tmp_path / "a.json", GRAPHS).diagonal().any()


def test_folders_give_their_graphs(tmp_path):
    tu = {
        "A": "1, 2\n2, 1\n4, 3\n",
        "graph_indicator": "1\n1\n2\n2\n2\n",
        "graph_labels": "1\n-1\n",
    }
    tu |= {
        "node_labels": "0\n1\n1\n1\n0\n",
        "node_attributes": "1.5, 2\n" * 5,
        "edge_labels": "3\n3\n4\n",
    }
    for name, text in tu.items():
        (tmp_path / f"X_{name}.txt").write_text(text)
    found = Collection(tmp_path)
    wanted = homolog.Graph.from_edges(
        [(0, 1)], labels="110", features=[[1.5, 2]] * 3, edge_labels="4"
    )
    assert found.field("label") == ["1", "-1"] and homolog.distance(found[1], wanted).value == 0

    (folder := tmp_path / "files" / "rings").mkdir(parents=True)
    (folder / "three.csv").write_text("source,target\na,b\nb,c\nc,a\n")
    (folder / "README.txt").write_text("Some graphs, by kind.")
    np.save(folder / "loop.npy", [[1]])
    found = Collection(folder.parent)
    assert (found.names, found.field("label")) == (["rings/loop", "rings/three"], ["rings"] * 2)
    assert (found[1].names, found[1].edge_count) == (("a", "b", "c"), 3)


@pytest.mark.parametrize(
    ("source", "old", "new", "message"),
    [
        (GRAPHS, '[2, 3]], "labels"', '[2, 3], "labels"', "line 2"),
        (GRAPHS, '"n": 0, "edges": []', '"n": 1, "edges": [[0, 1]]', r"line 5: edges\[0\]"),
        (GRAPHS, '"n": 0, "edges": []', '"links": []', "line 5: missing field `edges`"),
        (GRAPHS, '"n": 0', '"features": [[1], [1, 2]]', r"line 5: features\[1\]"),
        (GRAPHS, "[1, 1, 2]", "[1, 1]", "line 3: edge_labels"),
        (MOLECULES, "  3  4  1", "  3  9  1", "line 10: the bond names an atom"),
        (MOLECULES, "  4  3  0", "  5  3  0", "line 9: it is not an atom"),
        (MOLECULES, "M  V30 END CTAB\nM  END", "", "line 20"),
        (MOLECULES, "alcohol\n\n$$$$", "", "line 1: several molecules"),
    ],
)
def test_a_bad_record_is_named_by_file_and_line(tmp_path, source, old, new, message):
    (path := tmp_path / source.name).write_text(source.read_text().replace(old, new))
    with pytest.raises(homolog.InputError, match=f"{source.name}, {message}"):
        Collection(path)


@pytest.mark.parametrize("costs", [None, {"node_substitute": 0.37, "edge_delete": np.e}])
@pytest.mark.parametrize("k", [1, 7, 500])
def test_search_gives_the_true_nearest(tmp_path, costs, k):
    graphs, queries = random_graphs(200), [*random_graphs(8, 1), homolog.Graph.from_edges([])]
    Index.build(graphs[:120], costs=costs).save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    index.add(graphs[120:])
    every = homolog.distances(queries, graphs, costs=costs)
    for found, row in zip(index.search_batch(queries, k), every, strict=True):
        np.testing.assert_allclose(found.distances, np.sort(row)[:k])
        np.testing.assert_allclose(row[found.indices], found.distances)
        assert found.status == "optimal" and len(set(found.names)) == min(k, 200)
        assert costs or (found.indices == np.argsort(row, kind="stable")[:k]).all()


def test_a_cut_search_says_so():
    rng = np.random.default_rng(0)
    graphs = [homolog.Graph.from_edges(rng.integers(40, size=(120, 2))) for _ in range(6)]
    found = Index.build(graphs[1:]).search(graphs[0], 3, time_limit=0.05)
    assert (found.status, len(found.indices)) == ("time_limit", 3)


@pytest.mark.parametrize("binary", [False, True])
def test_a_models_codes_are_searched_saved_and_reranked(tmp_path, binary):
    graphs, query = random_graphs(150), random_graphs(1, 2)[0]
    model, other = GMN(cross_attention=False, out_features=44), GMN()
    model.fit(graphs, steps=3)
    Index.build(graphs[:90], model=model, binary=binary).save(tmp_path / "index")
    index = Index.load(tmp_path / "index", model=model)
    index.add(graphs[90:])
    vectors = model.embed([query, *graphs])
    row = cdist(*np.split(vectors > 0 if binary else vectors, [1]), "sqeuclidean")[0]
    found = index.search(query, 20)
    np.testing.assert_allclose(
        [found.distances, row[found.indices]], [np.sort(row)[:20]] * 2, atol=1e-5
    )
    scores = other.similarity([(query, graphs[k]) for k in found.indices])
    again = index.search(query, 5, rerank=other, candidates=20)
    np.testing.assert_allclose(again.distances, np.sort(-scores)[:5], 1e-4)
    model.fit(graphs, steps=1)
    with pytest.raises(homolog.InputError, match="another model"):
        index.search(query, model=model)


def test_bare_codes_are_searched(tmp_path):
    bits = np.random.default_rng(0).random((3000, 128)) < 0.5
    index = Index.from_codes(np.packbits(bits[:2000], axis=1))
    index.add(bits[2000:])
    index.save(tmp_path / "index")
    found, row = Index.load(tmp_path / "index").search(bits[7]), (bits != bits[7]).sum(axis=1)
    np.testing.assert_array_equal(found.indices, np.argsort(row, kind="stable")[:10])
    with pytest.raises(homolog.InputError, match="rows of 16 bytes"):
        index.search(np.zeros(128))


@pytest.mark.parametrize(("name", "nearest"), [("edits", [0, 1.5]), ("model", None)])
def test_index_files_of_version_1_open(tmp_path, name, nearest):
    path = DATA / f"{name}-v1.index"
    index = Index.load(path)
    index.add(MOLECULES)
    found = index.search(Collection(GRAPHS)[3], 3)
    assert found.names[:2] == ["formic acid"] * 2 and found.distances[1] < 1e-6
    assert nearest is None or found.distances[1:].tolist() == nearest
    content = path.read_bytes()
    for damaged in (content[:-9], content[:60] + b"flip" + content[64:]):
        (tmp_path / "index").write_bytes(damaged)
        with pytest.raises(homolog.InputError, match="damaged"):
            Index.load(tmp_path / "index")


def test_the_verbs(tmp_path):
    def run(*arguments, status=0):
        done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    (tmp_path / "a.csv").write_text("a,b\nb,c\n")
    (tmp_path / "b.csv").write_text("x,y\ny,z\nz,x\n")
    table = run("distance", "a.csv", "b.csv", "--cost", "edge-insert=2.5", "--no-header")
    assert table == "left,right,distance,lower_bound,status\na,b,2.5,2.5,optimal\n"
    edits = json.loads(run("distance", "b.csv", "a.csv", "--json", "--no-header"))["edits"]
    assert [edit["edit"] for edit in edits] == ["edge_delete"]

    run("index", GRAPHS, "-o", "index")
    run("index", MOLECULES, "-o", "index", "--add")
    rows = run("search", "index", GRAPHS, "-k", "2").splitlines()
    assert rows[2] == "ethanol,2,5,ethanol,0,optimal" and rows[9].startswith("'=nothing,1,4,")

    train = "train", "gmn", GRAPHS, "--label", "kind", "--steps", "40", "--set", "rounds=2"
    run(*train, "-o", "matching")
    run(*train, "-o", "embedding", "--no-cross-attention")
    assert "recall@1,1\n" in run("eval", "embedding", GRAPHS, "--label", "kind")
    assert 'no field "sort"' in run("eval", "embedding", GRAPHS, "--label", "sort", status=1)
    assert "re-rank" in run("index", GRAPHS, "-o", "index", "--model", "matching", status=1)
    run("index", GRAPHS, "-o", "index", "--model", "embedding", "--binary")
    assert "another model" in run("search", "index", GRAPHS, "--model", "matching", status=1)
    found = json.loads(run("search", "index", MOLECULES, "--rerank", "matching", "-k1", "--json"))
    assert [row["name"] for row in found] == ["ethanol", "formic acid"]
    run("distance", "a.csv", "b.csv", "--model", "matching", "--plot", "attention.svg")
    assert "Similarity" in (tmp_path / "attention.svg").read_text()


def test_real_collections(data):
    mutag, proteins = (Collection(data / "tu" / name) for name in ("MUTAG", "PROTEINS"))
    assert (len(mutag), sum(graph.edge_count for graph in mutag)) == (188, 3721)
    assert (len(proteins), sum(graph.node_count for graph in proteins)) == (1113, 43471)

"""Small stand-ins for the files and variables that the manual's examples name."""

import gzip
import json
import shutil
import struct
from pathlib import Path

import networkx as nx
import numpy as np
import safetensors.numpy
from pictures import photograph, walk
from PIL import Image
from test_images import resnet

import homolog

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
RNG = np.random.default_rng(0)
EDGES = np.array(nx.gnm_random_graph(12, 30, seed=0).edges)
FEATURES = RNG.random((12, 6))
IMAGES, DIGITS = RNG.integers(0, 256, (20, 28, 28), np.uint8), np.arange(20) % 10


def table(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def write_graphs(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in ("left", "right", "a", "b", "c", "network", "edges", "sensors"):
        table(folder / f"{name}.csv", "source,target", EDGES)
    table(folder / "motif.csv", "source,target", [(0, 1), (1, 2)])
    table(folder / "known.csv", "left,right", [(0, 0)])
    for name in ("left-cells", "right-cells", "a-nodes", "b-nodes"):
        table(folder / f"{name}.csv", "id,a,b,c,d,e,f", ([k, *FEATURES[k]] for k in range(12)))
    nodes = ([k, k % 2, ("train", "test")[k > 7], FEATURES[k, 0]] for k in range(12))
    table(folder / "nodes.csv", "id,label,split,size", nodes)
    for name in ("before", "after", "costs"):
        table(folder / f"{name}.csv", "x,y,z", FEATURES[:, :3])
    np.savetxt(folder / "nug30.dat", RNG.integers(0, 9, (12, 6)), "%d", header="6", comments="")


def write_collections(folder):
    molecules = (DATA / "molecules.sdf").read_text()
    for name in ("queries", "library", "more"):
        (folder / f"{name}.sdf").write_text(molecules)
    for name in "ab":
        (folder / f"{name}.mol").write_text(molecules.split("$$$$")[0])
    record = {"edges": EDGES.tolist(), "features": FEATURES.tolist()}
    lines = "".join(json.dumps(record | {"function": k % 3}) + "\n" for k in range(9))
    for name in ("train", "test"):
        (folder / f"{name}.jsonl").write_text(lines)
    (folder / "functions.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    homolog.nn.GMN().save(folder / "matching.safetensors")
    (folder / "MUTAG").mkdir()
    parts = {"A": "1,2 2,1 3,4 4,3", "graph_indicator": "1 1 2 2", "graph_labels": "0 1"}
    for name, rows in parts.items():
        (folder / "MUTAG" / f"MUTAG_{name}.txt").write_text(rows.replace(" ", "\n"))


def write_signals(folder):
    np.save(folder / "images.npy", IMAGES)
    for name, values in [("images-idx3", IMAGES), ("labels-idx1", DIGITS.astype(np.uint8))]:
        header = struct.pack(f">4B{values.ndim}I", 0, 0, 8, values.ndim, *values.shape)
        (folder / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(header + values.tobytes()))
    rows = ([k % 2, *RNG.random(12)] for k in range(30))
    table(folder / "signals.csv", ",".join(["label", *map(str, range(12))]), rows)


def write_photographs(folder):
    walk(folder / "photos", 11)
    (folder / "sparse").mkdir()
    for name, shift in [("a", 0), ("b", 20)]:
        for ending in ("jpg", "png"):
            Image.fromarray(photograph()[:, shift:]).save(folder / f"{name}.{ending}")
    files = ["a.png", "b.png", *(f"photos/{k}.png" for k in range(8))]
    entry = {"category": "wall", "keypoints": (150 * FEATURES[:, :2]).tolist()}
    (folder / "keypoints.json").write_text(json.dumps([entry | {"file": own} for own in files]))
    shutil.copytree(DATA / "transformers", folder, dirs_exist_ok=True)
    (folder / "superglue.pth").rename(folder / "superglue_outdoor.pth")
    (folder / "superpoint.pth").rename(folder / "superpoint_v1.pth")


def write_hub_cache(folder, published):
    def snapshot(model):
        own = folder / f"models--{model.replace('/', '--')}"
        (own / "refs").mkdir(parents=True)
        (own / "refs" / "main").write_text("0")
        (own / "snapshots" / "0").mkdir(parents=True)
        return own / "snapshots" / "0"

    shutil.copy(published / "aliked-n16.pth", snapshot("kornia/aliked"))
    shutil.copy(published / "aliked_lightglue.pth", snapshot("kornia/lightglue"))
    resnet(np.zeros((32, 32, 3)), weights := {})
    safetensors.numpy.save_file(weights, snapshot("timm/resnet18.a1_in1k") / "model.safetensors")


def variables(page):
    graph, pairs = homolog.Graph.from_edges(EDGES, features=FEATURES), np.c_[:12, :12]
    graphs, labels = [graph] * 12, np.arange(12) % 2
    names = dict.fromkeys(["a", "b", "c", "graph", "query"], graph)
    names |= dict.fromkeys(["graphs", "queries", "molecules"], graphs)
    names |= dict.fromkeys(["features", "features_a", "features_b", "x", "cost"], FEATURES)
    names |= {"edges_a": EDGES, "edges_b": EDGES, "true_pairs": pairs, "labels": labels}
    names |= {
        "images": IMAGES,
        "more_images": IMAGES,
        "digits": DIGITS,
        "theta": np.ones((3, 6, 2)),
    }
    names |= {"is_training": np.arange(12) < 8, "held_out": [(graph, graph, pairs)]}
    names["matching_model"] = homolog.nn.GMN(in_features=6, directed=True)
    names["embedding_model"] = homolog.nn.GMN(in_features=6, cross_attention=False)
    if page == "usage.md":
        names |= {
            side: nx.Graph([(own, 1), (1, 2)]) for side, own in [("a", "AVAL"), ("b", "AVAR")]
        }
    if page == "photographs.md":
        names |= {"keypoints": FEATURES[:, :2], "descriptors": RNG.random((12, 128))}
        names |= {"width": 1, "height": 1, "scales": np.ones(12), "angles": np.zeros(12)}
    if page == "superglue.md":
        own = homolog.Features(FEATURES[:, :2], RNG.random((12, 64)), (1, 1))
        names |= {"features_a": own, "features_b": own, "held_out": [(own, own, pairs)]}
    return names | {"homolog": homolog, "np": np}

"""Runs the named sections, or all, and rewrites their tables in docs/benchmarks.md."""

import os
import platform
import re
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import cluster
import effort
import graphs
import hard
import learned
import linear
import photos
import points
import reading
import scenes
import similarity
import spectral
import width_models
import width_solvers
from networks import DATA
from timing import Table

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    model = re.search(r"model name\s*: (.*)", text)
    vectors = " with AVX-512" if "avx512f" in text else " with AVX2" if "avx2" in text else ""
    return f"{model[1] if model else platform.machine()}{vectors}, {os.cpu_count()} cores"


def versions() -> Table:
    packages = ", ".join(
        f"{name} {version(name)}"
        for name in ("numpy", "scipy", "lapx", "POT", "pygmtools", "torch")
        + ("transformers", "onnxruntime", "kornia", "opencv-python-headless", "faiss-cpu")
        + ("torch-geometric", "rustworkx", "pylibmgm", "pandas", "networkx", "pycolmap")
    )
    return [["peers"], [packages]]


SECTIONS: list[Callable[[], Table]] = [
    versions,
    linear.assignment,
    linear.sinkhorn,
    points.rrwm,
    reading.reading,
    hard.million,
    hard.outliers,
    hard.patterns,
    hard.many,
    points.point_command,
    learned.cie_speed,
    photos.published_networks,
    similarity.gmn_step,
    similarity.gmn_synthetic,
    similarity.code_search,
    spectral.chebyshev,
    spectral.chebyshev_growth,
    spectral.mnist_step,
    width_solvers.width_costs,
    width_solvers.width_graphs,
    effort.noisy_graphs,
    effort.time_limits,
    width_models.width_models,
]
ON_REAL_DATA = [
    graphs.accuracy,
    graphs.speed,
    graphs.unrelated,
    graphs.graph_command,
    graphs.qaplib,
    hard.large_networks,
    hard.sparse_problems,
    hard.house,
    learned.willow,
    learned.describe,
    photos.photo_accuracy,
    photos.sift,
    photos.photo_speed,
    scenes.aliked_agreement,
    scenes.aliked_speed,
    scenes.colmap,
    similarity.gmn_functions,
    similarity.gmn_encoders,
    similarity.edit_distance,
    cluster.workers,
    spectral.mnist,
    spectral.nodes_and_graphs,
    width_models.width_photos,
    width_models.starting,
]


def main(names: list[str]) -> None:
    sections = {section.__name__: section for section in [*SECTIONS, *ON_REAL_DATA]}
    if unknown := set(names) - set(sections):
        sys.exit(f"unknown sections {sorted(unknown)}; choose among {', '.join(sections)}")
    for name in names or sections:
        if sections[name] in ON_REAL_DATA and not DATA.is_dir():
            print(f"{name}: skipped, real data not found; set HOMOLOG_DATA")
            continue
        header, *rows = sections[name]()
        lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
        table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
        table += "" if name == "versions" else f"\n*{processor()}.*\n"
        print(table, flush=True)
        before, mark, rest = PAGE.read_text(encoding="utf-8").partition(f"<!-- {name} -->\n")
        draft = PAGE.with_suffix(".tmp")
        draft.write_text(
            before + mark + table + rest[rest.index("<!-- end -->") :], encoding="utf-8"
        )
        draft.replace(PAGE)


if __name__ == "__main__":
    main(sys.argv[1:])

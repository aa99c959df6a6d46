"""Every example of the manual runs, and every link leads somewhere.

Blocks marked `console` build or install, and the one in Rust needs a build; scripts/try-install
covers those.
"""

import re
import shlex
import shutil

import example_files
import pytest
from example_files import ROOT

import homolog

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture(scope="module")
def files(tmp_path_factory, published):
    folder = tmp_path_factory.mktemp("examples")
    for kind in ("graphs", "collections", "signals", "photographs"):
        getattr(example_files, f"write_{kind}")(folder)
    example_files.write_hub_cache(hub := tmp_path_factory.mktemp("hub"), published)
    return folder, hub


@pytest.fixture
def short_training(monkeypatch):
    def shortened(fit):
        cut = {"steps": 2, "epochs": None, "time_limit": None}
        return lambda *examples, **options: fit(
            *examples, **options | {k: v for k, v in cut.items() if k == "steps" or k in options}
        )

    for model in (homolog.nn.CIE, homolog.nn.GMN, homolog.nn.SuperGlue, homolog.nn.ChebNet):
        monkeypatch.setattr(model, "fit", shortened(model.fit))


@pytest.mark.filterwarnings("ignore:the GPU .* is imitated")
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, files, tmp_path, monkeypatch, run, short_training, request):
    if page.name == "gpu.md":
        request.getfixturevalue("gpu")
    shutil.copytree(files[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_CACHE", str(files[1]))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    names = example_files.variables(page.name)
    for language, text in blocks(page):
        assert language in ("console", "csv", "json", "python", "rust", "sh")
        if language == "python":
            exec(compile(text, page, "exec"), names)
        for line in text.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line.replace("cargo run --release --", "homolog"))
            if program != "scripts/test":
                assert program == "homolog"
                run(*arguments, *["--steps", "2"] * (arguments[0] == "train"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, part in re.findall(r"]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if part:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert part in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in titles]

"""ALIKED and LightGlue, against what their PyTorch models gave."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import photograph
from PIL import Image

import homolog
import scoring
from homolog import InputError
from homolog.nn import LightGlue

DATA = Path(__file__).parent / "data"
RECORDED = np.load(DATA / "lightglue" / "recorded.npz")
IMAGES = RECORDED["image"], RECORDED["image"][9:, 40:]
SMALL = [
    homolog.Features(own[:, :2], own[:, 4:] - 1, (64, 48), None, own[:, 2], own[:, 3])
    for own in RECORDED["small_inputs"][:, 0]
]


@pytest.fixture(scope="module")
def pair(published):
    weights = published / "aliked-n16.pth"
    return [homolog.extract(image, extractor=weights, max_keypoints=150) for image in IMAGES]


@pytest.mark.parametrize("name", ["t16", "n16", "n32"])
def test_aliked_agrees_with_pytorch(published, name):
    weights = published / f"aliked-{name}.pth"
    found = homolog.extract(IMAGES[0], extractor=weights, max_keypoints=150)
    np.testing.assert_allclose(found.keypoints, RECORDED[f"{name}_keypoints"], atol=1e-3)
    np.testing.assert_allclose(found.scores, RECORDED[f"{name}_keypoint_scores"], atol=1e-4)
    np.testing.assert_allclose(found.descriptors[::10], RECORDED[f"{name}_descriptors"], atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 1), (4, 70), (5, 5), (33, 6), (31, 65)])
def test_aliked_takes_any_size(published, shape):
    image = np.random.default_rng(0).random(shape)
    found = homolog.extract(image, extractor=published / "aliked-n16.pth")
    assert ((found.keypoints >= 0) & (found.keypoints <= np.subtract(found.size, 1))).all()
    np.testing.assert_allclose(np.linalg.norm(found.descriptors, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("full", {"depth_confidence": None, "width_confidence": None}),
        ("pruned", {"depth_confidence": None}),
        ("adaptive", {}),
    ],
)
def test_lightglue_agrees_with_pytorch(published, pair, name, options):
    found = LightGlue(published / "aliked_lightglue.pth", **options).match(*pair)
    rows = np.column_stack([found.left, found.right, found.confidence]), RECORDED[name]
    np.testing.assert_allclose(*(own[np.argsort(own[:, 0])] for own in rows), atol=2e-3)
    assert (found.iterations, found.method) == (RECORDED[f"{name}_blocks"], "lightglue")


@pytest.mark.parametrize("source", ["lightglue/small.pth", "lightglue-v1.safetensors"])
def test_scales_orientations_and_stored_models(source):
    for model in (LightGlue(DATA / source), pickle.loads(pickle.dumps(LightGlue(DATA / source)))):
        found = model.match(*SMALL, threshold=0)
        rows = np.column_stack([found.pairs, found.confidence])
        np.testing.assert_allclose(rows, RECORDED["small"], rtol=1e-3)
    bare = homolog.Features(SMALL[0].keypoints, SMALL[0].descriptors, (64, 48))
    with pytest.raises(InputError, match="scales and orientations"):
        model.match(bare, bare)
    assert len(model.match(SMALL[0], homolog.Features([], [], (64, 48)))) == 0


def test_weights_for_another_descriptor_are_refused_by_name(published, pair, tmp_path):
    shutil.copy(published / "disk_lightglue.pth", renamed := tmp_path / "weights.pth")
    with pytest.raises(InputError, match="from aliked, but the model is for disk"):
        homolog.match_features(*pair, matcher=renamed)
    with pytest.raises(InputError, match="from sift, but the model is for aliked"):
        homolog.match_images(*IMAGES, matcher=published / "aliked_lightglue.pth")
    with pytest.raises(InputError, match="neither ALIKED nor SuperPoint"):
        homolog.extract(IMAGES[0], extractor=renamed)
    with pytest.raises(InputError, match="no SuperGlue or LightGlue"):
        homolog.match_features(*pair, matcher=published / "aliked-n16.pth")
    with pytest.raises(InputError, match="depth_confidence"):
        LightGlue(DATA / "lightglue" / "small.pth", depth_confidence=2)


def test_names_come_from_the_hubs_cache(published, tmp_path, monkeypatch, run):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    Image.fromarray(photograph()).save(tmp_path / "a.png")
    arguments = "match-images", "a.png", "a.png", "--extractor=aliked", "--matcher=lightglue"
    assert "aliked_lightglue.pth from the Hugging Face model kornia" in run(*arguments, status=1)
    for name, file in [("aliked", "aliked-n16.pth"), ("lightglue", "aliked_lightglue.pth")]:
        folder = tmp_path / f"models--kornia--{name}"
        for part in ("refs", "snapshots/abc"):
            (folder / part).mkdir(parents=True)
        (folder / "refs" / "main").write_text("abc")
        (folder / "snapshots" / "abc" / file).symlink_to(published / file)
    rows = [line.split(",") for line in run(*arguments).splitlines()[1:]]
    assert len(rows) > 100
    assert all(row[0] == row[1] for row in rows)


def test_fountain(data, published):
    weights = {"extractor": "aliked-n16.pth", "matcher": "aliked_lightglue.pth"}
    options = {name: published / file for name, file in weights.items()}
    verdicts = []
    for pair in scoring.fountain(data):
        found = homolog.match_images(pair.left, pair.right, max_keypoints=1024, **options)
        verdicts.append(pair.is_right(found.left, found.right))
    assert np.greater(scoring.precision_and_count(verdicts), (95, 450)).all()

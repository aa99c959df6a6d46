"""SuperGlue and SuperPoint: agreement with `transformers`, training and files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from pictures import misses, photograph, viewed
from PIL import Image

import homolog
from homolog.nn import SuperGlue

COMMAND = Path(sys.executable).with_name("homolog")
DATA = Path(__file__).parent / "data"
THEIRS = DATA / "transformers"
RECORDED = np.load(THEIRS / "recorded.npz")
PAIR = [
    homolog.Features(points, descriptors, (640, 480), scores)
    for points, descriptors, scores in zip(
        RECORDED["keypoints"], RECORDED["descriptors"], RECORDED["scores"], strict=True
    )
]


@pytest.mark.parametrize("source", ["", "model.safetensors", "superglue.pth"])
def test_superglue_agrees_with_transformers(tmp_path, source):
    SuperGlue.load(THEIRS / source).save(saved := tmp_path / "saved.safetensors")
    for model in (SuperGlue.load(THEIRS / source), SuperGlue.load(saved)):
        found = model.match(*PAIR)
        np.testing.assert_array_equal(found.pairs, RECORDED["pairs"])
        np.testing.assert_allclose(found.confidence, RECORDED["confidence"], atol=1e-4)
    sure = RECORDED["pairs"][RECORDED["confidence"] > 0.7]
    np.testing.assert_array_equal(model.match(*PAIR, threshold=0.7).pairs, sure)


@pytest.mark.parametrize(
    "change",
    [{"num_attention_heads": 2}, {"gnn_layers_types": ["cross"] * 4}, {"sinkhorn_iterations": 3}],
)
def test_the_configuration_matters(tmp_path, change):
    shutil.copy(THEIRS / "model.safetensors", tmp_path)
    config = json.loads((THEIRS / "config.json").read_text()) | change
    (tmp_path / "config.json").write_text(json.dumps(config))
    found = SuperGlue.load(tmp_path).match(*PAIR)
    assert abs(found.objective - RECORDED["confidence"].sum()) > 0.05


@pytest.mark.parametrize("source", ["", "superpoint.pth"])
def test_superpoint_agrees_with_transformers(source):
    found = homolog.extract(RECORDED["image"], extractor=THEIRS / source)
    # transformers keeps the keypoints on the right and the lower border.
    inside = (RECORDED["image_keypoints"] < np.subtract(found.size, 4)).all(axis=1)
    order = np.lexsort(found.keypoints.T)
    assert len(found) > 50
    for name in ("keypoints", "scores", "descriptors"):
        wanted = RECORDED[f"image_{name}"][inside]
        np.testing.assert_allclose(getattr(found, name)[order], wanted, atol=1e-4)


def test_both_networks_match_images_of_any_size():
    image = RECORDED["image"]
    for size in (1, 7, 8, 17):
        small = image[:size, :size]
        found = homolog.match_images(small, image, extractor=THEIRS, matcher=THEIRS)
        assert found.method == "superglue" and len(found) <= size**2 // 25


def test_wrong_weights_are_refused_by_name(tmp_path):
    weights = safetensors.numpy.load_file(THEIRS / "model.safetensors")
    del weights["gnn.layers.1.mlp.0.batch_norm.running_var"]
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "cut.pth").write_bytes((THEIRS / "superglue.pth").read_bytes()[:-999])
    for source, message in [
        (tmp_path, "running_var.*missing"),
        (tmp_path / "cut.pth", "truncated"),
        (THEIRS / "superpoint.pth", "no SuperGlue"),
        (DATA / "cie-v1.safetensors", "holds a cie model"),
    ]:
        with pytest.raises(homolog.InputError, match=message):
            SuperGlue.load(source)
    with pytest.raises(homolog.InputError, match="neither ALIKED nor SuperPoint"):
        homolog.extract(RECORDED["image"], extractor=THEIRS / "superglue.pth")


def example(seed):
    """Half of each descriptor is noise, and a quarter of the keypoints have no partner."""
    rng = np.random.default_rng(seed)
    points, signal, order = (
        rng.uniform(0, 300, (80, 2)),
        rng.normal(size=(80, 12)),
        rng.permutation(80),
    )

    def side(rows, shift):
        descriptors = np.hstack([signal, rng.normal(size=(80, 12))])
        return homolog.Features(points[rows] + shift, descriptors[rows], (320, 320))

    pairs = [(i, j) for j, i in enumerate(order[order >= 16]) if i < 70]
    return side(np.arange(70), 0), side(order[order >= 16], 9), pairs


def f1(model):
    a, b, pairs = example(999)
    found = model.match(a, b)
    return 2 * len(set(pairs) & set(found.mapping.items())) / (len(found) + len(pairs))


@pytest.mark.parametrize(
    "options", [{}, {"geometry_blocks": 0}, {"paper": True, "layers": 2, "head_size": 6}]
)
def test_it_learns_from_own_features(options):
    model = SuperGlue(24, **options)
    before = f1(model)
    history = model.fit(map(example, range(100)), validation=[example(999)], steps=250)
    assert f1(model) > max(0.8, before + 0.2)
    assert history.validation[250] == pytest.approx(f1(model))


def test_a_loaded_model_can_be_tuned_and_a_checkpoint_resumes(tmp_path):
    def tuned(**options):
        model = SuperGlue.load(THEIRS)
        history = model.fit([(*PAIR, RECORDED["pairs"][::2])], steps=12, **options)
        return model.state_dict(), history.loss

    weights, losses = tuned(checkpoint=tmp_path / "run")
    assert losses[-1] < losses[0]
    np.testing.assert_equal(tuned(checkpoint=tmp_path / "run"), (weights, losses))
    np.testing.assert_equal(tuned(), (weights, losses))


def test_bad_examples_are_named():
    a, b, pairs = example(0)
    for bad, message in [
        ((a, b, [(0, 500)]), r"examples\[1\], true_pairs\[0\]"),
        ((a, b, [(0, 1), (0, 2)]), "paired with both"),
        ((*PAIR, []), "the model takes 24"),
        ((a, homolog.Features([], [], (9, 9)), []), "no keypoints"),
        ((a, b), "triple"),
    ]:
        with pytest.raises(homolog.InputError, match=message):
            SuperGlue(24).fit([(a, b, pairs), bad])


def test_the_command_trains_on_a_folder(tmp_path):
    def train(folder, *flags):
        command = [COMMAND, "train", "superglue", folder, "-o", tmp_path / "model", *flags]
        return subprocess.run(command, capture_output=True, text=True)

    assert "no JPEG" in train(tmp_path).stderr
    (tmp_path / "below").mkdir()
    (tmp_path / "notes.txt").write_text("not a photograph")
    Image.fromarray(photograph(1)).save(tmp_path / "below" / "a.PNG", "PNG")
    Image.fromarray(photograph(2)).save(tmp_path / "b.jpg")
    assert "6 of 6 steps" in train(tmp_path, "--steps", "6").stderr
    view, homography = viewed(photograph(), 100)
    found = homolog.match_images(photograph(), view, matcher=tmp_path / "model")
    assert len(found) > 100 and np.mean(misses(found, homography) < 3) > 0.9
    assert SuperGlue.load(tmp_path / "model").options["extractor"] == "sift"


def test_the_model_file_of_version_1_gives_its_answer():
    found = SuperGlue.load(DATA / "superglue-v1.safetensors").match(*PAIR)
    wanted = np.loadtxt(DATA / "superglue-v1.txt")
    np.testing.assert_allclose(np.column_stack([found.pairs, found.confidence]), wanted, atol=1e-3)


def test_packed_weights_follow_training(tmp_path):
    model = SuperGlue.load(THEIRS)
    first, _, kept = (model.match(*PAIR) for _ in range(3))
    np.testing.assert_array_equal(kept.confidence, first.confidence)
    model.fit([(*PAIR, first.pairs)], steps=2)
    model.save(tmp_path / "tuned")
    found, wanted = model.match(*PAIR), SuperGlue.load(tmp_path / "tuned").match(*PAIR)
    np.testing.assert_array_equal(found.confidence, wanted.confidence)
    assert found.objective != first.objective

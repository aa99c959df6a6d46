"""Matching photographs, and verifying the matches."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pictures import misses, photograph, project, viewed
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import homolog
import scoring

COMMAND = Path(sys.executable).with_name("homolog")
GREY = photograph()
MATCHERS = ["auto", "ratio", "rrwm", "superglue"]


def shuffled(features, frames=True):
    order = np.random.default_rng(0).permutation(len(features))
    names = ["scores", "scales", "orientations"] if frames else []
    rest = {name: getattr(features, name)[order] for name in names}
    return homolog.Features(
        features.keypoints[order], features.descriptors[order], features.size, **rest
    )


@pytest.mark.parametrize("matcher", MATCHERS)
@pytest.mark.parametrize(("degrees", "zoom"), [(0, 1), (45, 0.7), (180, 1), (290, 1.5)])
@pytest.mark.parametrize("frames", [True, False])
def test_views_match_at_any_rotation(matcher, degrees, zoom, frames):
    view, homography = viewed(GREY, degrees, zoom)
    a, b = (shuffled(homolog.extract(image), frames) for image in (GREY, view))
    found = homolog.match_features(a, b, matcher=matcher)
    assert len(found) > 100 and np.mean(misses(found, homography) < 3) > 0.93
    assert all(len(set(side)) == len(found) for side in found.pairs.T)
    assert (np.diff(found.pairs[:, 0]) > 0).all()
    assert ((found.confidence > 0) & (found.confidence <= 1)).all()
    np.testing.assert_array_equal(found.left, a.keypoints[found.pairs[:, 0]])
    np.testing.assert_array_equal(found.right, b.keypoints[found.pairs[:, 1]])


def test_the_ratio_test_equals_brute_force():
    a, b = homolog.extract(GREY), homolog.extract(viewed(GREY, 30)[0])
    distances = cdist(a.descriptors, b.descriptors)
    first, second = np.sort(distances)[:, :2].T
    nearest = distances.argmin(axis=1)
    kept = (first < 0.8 * second) & (distances.argmin(axis=0)[nearest] == np.arange(len(a)))
    found = homolog.match_features(a, b, matcher="ratio")
    np.testing.assert_array_equal(found.pairs.T, [np.flatnonzero(kept), nearest[kept]])


@pytest.mark.parametrize("matcher", ["auto", "rrwm"])
def test_geometry_tells_repeated_descriptors_of_any_length_apart(matcher):
    rng = np.random.default_rng(0)
    points, order = rng.uniform(0, 500, (400, 2)), rng.permutation(400)
    twins = np.tile(rng.normal(size=(200, 40)), (2, 1))
    a = homolog.Features(points, twins + rng.normal(0, 0.3, twins.shape), (500, 500))
    b = homolog.Features((points @ [[0, 0.6], [-0.6, 0]] + 300)[order], twins[order], (500, 500))
    found = homolog.match_features(a, b, matcher=matcher)
    assert (order[found.pairs[:, 1]] == found.pairs[:, 0]).sum() == len(found) > 380


@pytest.mark.parametrize("matcher", ["auto", "rrwm", "superglue"])
def test_unrelated_images_hardly_match(matcher):
    counts = [len(homolog.match_images(GREY, photograph(k), matcher=matcher)) for k in range(1, 7)]
    assert np.mean(counts) < 2


@pytest.mark.parametrize("matcher", MATCHERS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (7, 3), (200, 300)])
def test_a_side_without_keypoints_gives_no_matches(tmp_path, matcher, shape):
    blank = np.full(shape, 200, np.uint8)
    for pair in [(blank, GREY), (GREY, blank), (blank, blank)]:
        plot = tmp_path / "a.png"
        found = homolog.match_images(*pair, matcher=matcher, verify="homography", plot=plot)
        assert found.pairs.shape == found.left.shape == found.right.shape == (0, 2)
        assert len(found.confidence) == 0 and found.transform is None


@pytest.mark.parametrize("matcher", MATCHERS)
@pytest.mark.parametrize("count", [0, 1, 2, 7, 60])
def test_degenerate_features_give_a_valid_matching(matcher, count):
    rng = np.random.default_rng(count)
    spread, noise = rng.random((count, 2)), rng.random((count, 128))
    for points in (0 * spread, 50 * spread[:, [0, 0]], 1e7 * spread):
        for descriptors in (0 * noise, 0 * noise + 1, noise, 1e30 * noise):
            features = homolog.Features(points, descriptors, (50, 50))
            found = homolog.match_features(features, features, matcher=matcher, threshold=0)
            assert all(len(set(side)) == len(found) for side in found.pairs.T)
            assert np.isfinite(found.confidence).all()


def test_large_images_are_matched_in_their_own_pixels():
    large = Image.fromarray(GREY).resize((3200, 2400), Image.Resampling.BICUBIC)
    found = homolog.match_images(large, GREY, verify="homography")
    corners = np.array([[0, 0], [3199, 2399]])
    np.testing.assert_allclose(project(found.transform, corners), (corners - 4.5) / 10, atol=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"matcher": "rwrm"}, "use auto, ratio, rrwm, superglue"),
        ({"extractor": "superpoint"}, "path of ALIKED's or SuperPoint's weights"),
        ({"max_keypoints": 0}, "max_keypoints"),
        ({"threshold": 2}, "threshold"),
        ({"verify": "affine"}, "homography"),
        ({"max_error": 2}, "verify"),
        ({"plot": "a.gif"}, "png"),
    ],
)
def test_bad_options_name_the_cure(options, message):
    with pytest.raises(homolog.InputError, match=message):
        homolog.match_images(GREY, GREY, **options)


def test_different_descriptors_are_not_compared():
    ours, theirs = homolog.extract(GREY), homolog.Features([[1, 1]], [[1, 2]], (9, 9))
    with pytest.raises(homolog.InputError, match="128 values and the right ones 2"):
        homolog.match_features(ours, theirs)
    with pytest.raises(homolog.InputError, match="the model takes 128"):
        homolog.match_features(theirs, theirs, matcher="superglue")


@pytest.mark.parametrize("seed", range(4))
def test_a_homography_is_found_among_outliers(seed):
    rng, homography = np.random.default_rng(seed), viewed(GREY, 70, 0.8)[1]
    left, true = rng.uniform(0, 300, (400, 2)), rng.random(400) < 0.25
    right = project(homography, left) + rng.normal(0, 0.5, left.shape)
    right[~true] = rng.uniform(0, 300, left.shape)[~true]
    matrix, inliers = homolog.verify(left, right, "homography")
    assert inliers[true].all() and inliers[~true].sum() <= 2
    assert abs(project(matrix, left) - project(homography, left)).max() < 0.6


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("on_a_plane", [0, 0.92])
def test_a_fundamental_matrix_is_found_among_outliers(seed, on_a_plane):
    rng = np.random.default_rng(seed)
    scene = rng.uniform([-2, -2, 4], [2, 2, 9], (500, 3))
    scene[rng.random(500) < on_a_plane, 2] = 6
    moved = Rotation.from_rotvec([0.05, -0.25, 0.4]).apply(scene) + [1.5, 0.2, 0.3]
    exact = [600 * view[:, :2] / view[:, 2:] + 400 for view in (scene, moved)]
    left, right = exact + rng.normal(0, 0.3, (2, 500, 2))
    right[300:] = rng.uniform(100, 700, (200, 2))
    matrix, inliers = homolog.verify(left, right, "fundamental")
    assert inliers[:300].mean() > 0.98 and inliers[300:].mean() < 0.05
    assert scoring.near_epipolar_lines(matrix, *exact).mean() > 0.98
    assert np.linalg.matrix_rank(matrix, 1e-12) == 2


@pytest.mark.parametrize("model", ["homography", "fundamental"])
@pytest.mark.parametrize("count", [0, 3, 9, 40, 600])
def test_chance_is_not_taken_for_a_model(model, count):
    left, right = np.random.default_rng(count).uniform(0, 500, (2, count, 2))
    for pair in [(left, right), (0 * left, right), (0 * left, 0 * right)]:
        matrix, inliers = homolog.verify(*pair, model)
        assert matrix is None and inliers.tolist() == [False] * count


def test_the_command_gives_what_python_gives(tmp_path):
    def run(*arguments, status=0):
        done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    view, homography = viewed(GREY, 120)
    for name, image in [("a", GREY), ("b", view)]:
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    found = homolog.match_images(GREY, view)
    table = run("match-images", "a.png", "b.png", "--plot", "matches.png")
    header, *rows = csv.reader(table.splitlines())
    assert header == ["left", "right", "confidence", "left_x", "left_y", "right_x", "right_y"]
    wanted = np.column_stack([found.pairs, found.confidence, found.left, found.right])
    np.testing.assert_allclose(np.array(rows, float), wanted, atol=1e-3)
    assert Image.open(tmp_path / "matches.png").width > 1280

    run("extract", "a.png", "-o", "a.npz")
    assert run("match-images", "a.npz", "b.png", "--threads", "1") == table
    assert "cannot be drawn" in run("match-images", "a.npz", "b.png", "--plot", "x.png", status=1)
    assert run("extract", "a.png").startswith("x,y,score,scale,orientation\n")
    assert json.loads(run("extract", "a.png", "--json"))["size"] == [320, 240]
    verified = json.loads(run("match-images", "a.png", "b.png", "--verify", "homography", "--json"))
    assert (
        misses(found, np.array(verified["homography"])).mean()
        < 0.1 + misses(found, homography).mean()
    )


@pytest.mark.parametrize(
    ("pairs", "matcher", "count", "least"),
    [
        (scoring.oxford, "rrwm", 4096, (88, 1050)),
        (scoring.fountain, "rrwm", 4096, (95, 600)),
        (scoring.oxford, "superglue", 1024, (88, 300)),
    ],
)
def test_real_photographs(data, pairs, matcher, count, least):
    def verdict(pair):
        found = homolog.match_images(pair.left, pair.right, matcher=matcher, max_keypoints=count)
        return pair.is_right(found.left, found.right)

    precision, right = scoring.precision_and_count(map(verdict, pairs(data)))
    assert precision >= least[0] and right >= least[1]


def test_features_in_place_of_an_image_name_the_right_call():
    features = homolog.extract(np.zeros((8, 8)))
    with pytest.raises(homolog.InputError, match="the type Features.*match_features takes"):
        homolog.match_images(features, features)

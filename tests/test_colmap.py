"""Folders of photographs, with pycolmap as the oracle for the database."""

import pickle
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pycolmap
import pytest
from conftest import COMMAND
from pictures import walk
from PIL import Image
from PIL.ExifTags import IFD, Base

import homolog
from homolog import InputError, match_collection

pycolmap.logging.minloglevel = 2


def rows(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchall()


def content(database):
    tables = rows(database, "SELECT name FROM sqlite_master WHERE type = 'table'")
    tables = [name for (name,) in tables if name != "sqlite_sequence"]
    return {name: set(rows(database, f"SELECT * FROM {name}")) for name in tables}


def matched_points(database, left, right):
    """As COLMAP reads them, and their distances from the epipolar lines."""
    with pycolmap.Database.open(database) as opened:
        ids = [opened.read_image_with_name(name).image_id for name in (left, right)]
        geometry = opened.read_two_view_geometry(*ids)
        a, b = (opened.read_keypoints(ids[k])[geometry.inlier_matches[:, k], :2] for k in (0, 1))
    lines = np.c_[a, np.ones(len(a))] @ geometry.F.T
    return a, b, abs((lines[:, :2] * b).sum(1) + lines[:, 2]) / np.hypot(*lines[:, :2].T)


@pytest.fixture
def folder(tmp_path):
    return walk(tmp_path / "photos", 4)


def test_colmap_reads_what_was_found(folder, tmp_path):
    found = match_collection(folder, colmap=tmp_path / "scene.db")
    assert (found.images, len(found)) == (["0.png", "1.png", "2.png", "3.png"], 6)
    a, b, errors = matched_points(found.database, "2.png", "1.png")
    for own in (found.between(2, 1), pickle.loads(pickle.dumps(found)).between("2.png", "1.png")):
        assert sorted(map(tuple, np.c_[own.left, own.right] + 0.5)) == sorted(
            map(tuple, np.c_[a, b])
        )
    assert errors.max() < 5
    assert (
        np.median(abs(b[:, 0] - a[:, 0] - 8 * np.take([2, 1, 3], (a[:, 1] // 60).astype(int))))
        < 0.1
    )
    keypoints = homolog.extract(folder / "2.png").keypoints
    np.testing.assert_allclose(keypoints[own.pairs[:, 0]], own.left, atol=1e-4)
    lines = np.c_[own.left, np.ones(len(own))] @ own.fundamental.T
    assert np.median(abs((lines * np.c_[own.right, np.ones(len(own))]).sum(1) / lines[:, 1])) < 0.2
    assert own.confidence.min() > 0.5


def test_without_a_database_the_result_keeps_its_own(folder):
    found = pickle.loads(pickle.dumps(match_collection([folder / "3.png", folder / "1.png"])))
    assert (found.images, len(found.between(0, 1))) == (["3.png", "1.png"], found.inliers[0])
    database = found.database
    del found
    assert not database.exists()


@pytest.mark.parametrize(
    ("orientation", "turn"), [(6, "ROTATE_90"), (3, "ROTATE_180"), (7, "TRANSVERSE")]
)
def test_keypoints_lie_in_the_stored_image(folder, tmp_path, orientation, turn):
    exif, shown = Image.Exif(), Image.open(folder / "0.png")
    exif[Base.Orientation] = orientation
    (stored := shown.transpose(Image.Transpose[turn])).save(folder / "turned.png", exif=exif)
    found = match_collection(folder, colmap=tmp_path / "scene.db", pairs=[("turned.png", "0.png")])
    np.testing.assert_allclose(found.between(0, 4).left, found.between(0, 4).right, atol=1e-3)
    a, b, _ = matched_points(found.database, "0.png", "turned.png")
    shades = [
        np.asarray(image)[tuple(at.astype(int).T[::-1])] for image, at in ((shown, a), (stored, b))
    ]
    assert np.mean(np.equal(*shades)) > 0.99
    assert rows(found.database, "SELECT width, height FROM cameras")[-1] == stored.size


def test_cameras_come_from_exif(folder, tmp_path):
    by_sensor = {Base.FocalLength: 8.0, Base.FocalPlaneXResolution: 1000.0}
    by_sensor |= {Base.FocalPlaneResolutionUnit: 3, Base.ExifImageWidth: 480}
    for k, tags in enumerate([{Base.FocalLengthIn35mmFilm: 50}] * 2 + [by_sensor]):
        exif = Image.Exif()
        exif[Base.Model] = "a camera"
        exif.get_ifd(IFD.Exif).update(tags)
        Image.open(folder / f"{k}.png").save(folder / f"{k}.jpg", exif=exif)
        (folder / f"{k}.png").unlink()
    with pycolmap.Database.open(
        match_collection(folder, colmap=tmp_path / "a.db").database
    ) as opened:
        assert [image.camera_id for image in opened.read_all_images()] == [1, 1, 2, 3]
        cameras = opened.read_all_cameras()
    theirs = pycolmap.infer_camera_from_image(folder / "0.jpg").params
    wanted = [theirs, [400, 120, 90, 0], [288, 120, 90, 0]]
    np.testing.assert_allclose([camera.params for camera in cameras], wanted, rtol=1e-3)
    assert [camera.has_prior_focal_length for camera in cameras] == [True, True, False]
    match_collection(folder, colmap=tmp_path / "b.db", single_camera=True)
    assert len(rows(tmp_path / "b.db", "SELECT * FROM cameras")) == 1


def test_the_ways_to_choose_pairs(tmp_path):
    folder = walk(tmp_path / "photos", 11)
    found = match_collection(folder, pairs="sequential", neighbours=1, matcher="ratio")
    assert found.images[-2:] == ["9.png", "10.png"]
    assert found.pairs.tolist() == [[k, k + 1] for k in range(10)]
    for text in (
        "3.png 1.png\n1.png 3.png\n0.png 2.png\n",
        "Image1;Image2\r\n3.png;1.png\r\n0.png;2.png",
    ):
        (tmp_path / "pairs.txt").write_text(text)
        assert match_collection(folder, pairs=tmp_path / "pairs.txt").pairs.tolist() == [
            [0, 2],
            [1, 3],
        ]
    (tmp_path / "pairs.txt").write_text("0.png 1.png\n0.png 11.png\n")
    with pytest.raises(InputError, match='line 2.*"11.png"'):
        match_collection(folder, pairs=tmp_path / "pairs.txt")
    with pytest.raises(InputError, match="exhaustive, sequential"):
        match_collection(folder, pairs="sequental")


def test_retrieval_finds_the_views_of_each_scene(tmp_path):
    for scene in range(8):
        walk(tmp_path, 3, scene, f"{{}}-{scene}.png")
    found = match_collection(tmp_path, pairs="retrieval", neighbours=2, matcher="ratio")
    assert found.matched == len(found) == 8 * 3
    assert all(found.images[a][2:] == found.images[b][2:] for a, b in found.pairs)


def test_a_killed_run_resumes(tmp_path):
    folder, database = walk(tmp_path / "photos", 12), tmp_path / "killed.db"
    command = [COMMAND, "match-images", folder, "--colmap", database, "--threads=1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(0.005)
            with suppress(sqlite3.OperationalError):
                if database.exists() and rows(database, "SELECT 1 FROM matches"):
                    process.kill()
    done = len(rows(database, "SELECT 1 FROM matches"))
    found = match_collection(folder, colmap=database)
    assert (found.extracted, found.matched) == (0, 66 - done)
    assert content(database) == content(
        match_collection(folder, colmap=tmp_path / "whole.db").database
    )


def test_a_database_of_colmaps_keeps_what_it_holds(folder, tmp_path):
    pycolmap.extract_features(database := tmp_path / "scene.db", folder, ["1.png", "2.png"])
    pycolmap.match_exhaustive(database)
    before = content(database)
    found = match_collection(folder, colmap=database)
    assert all(before[name] <= own for name, own in content(database).items() if name in before)
    assert (found.matched, len(found), found.between(1, 2).confidence) == (5, 6, None)
    a, b, errors = matched_points(database, "0.png", "1.png")
    assert len(a) > 30
    assert np.median(abs(a - b)[:, 1]) < 0.3 > np.median(errors)


def test_a_stored_database_resumes(tmp_path):
    shutil.copytree(Path(__file__).parent / "data" / "scene-v1", tmp_path, dirs_exist_ok=True)
    found = match_collection(tmp_path, colmap=tmp_path / "scene.sqlite")
    assert (found.extracted, found.matched, len(found)) == (0, 2, 3)
    assert len(found.between(0, 1).confidence) == found.inliers[0] > 20


def test_what_cannot_be_used_is_reported(folder, tmp_path, run, published):
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:999])
    (folder / "phone.HEIC").write_bytes(b"\0\0\0 ftypheic")
    (folder / "notes.txt").write_text("no image")
    assert len(run("match-images", folder, "--colmap", "scene.db").splitlines()) == 1 + 6
    shutil.copy(folder / "0.png", folder / "3.png")
    with pytest.warns(UserWarning, match="is skipped"):
        found = match_collection(folder, colmap=tmp_path / "scene.db")
    assert list(found.skipped) == ["3.png", "cut.png", "phone.HEIC"]
    assert "has changed" in found.skipped["3.png"]
    with pytest.raises(InputError, match="from sift, and not from aliked"):
        match_collection(folder, colmap=found.database, extractor=published / "aliked-n16.pth")
    rows(tmp_path / "other.db", "CREATE TABLE images (title)")
    for path, message in [
        (tmp_path / "other.db", "not COLMAP's"),
        (folder / "0.png", "not a database"),
    ]:
        before = path.read_bytes()
        assert message in run("match-images", folder, "--colmap", path, status=1)
        assert path.read_bytes() == before
    assert "fewer than two" in run("match-images", folder / "0.png", "--colmap", "a.db", status=1)
    assert "--colmap" in run("match-images", folder, "--pairs", "sequential", status=2)


def test_the_mapper_reconstructs_sacre_coeur(data, tmp_path):
    found = match_collection(data / "sacre-coeur", colmap=tmp_path / "scene.db")
    options = pycolmap.IncrementalPipelineOptions(random_seed=0)
    models = pycolmap.incremental_mapping(found.database, data / "sacre-coeur", tmp_path, options)
    best = max(models.values(), key=lambda model: model.num_reg_images())
    assert (best.num_reg_images(), best.compute_mean_reprojection_error() < 1) == (10, True)
    assert best.num_points3D() > 1000

"""Reading images, RootSIFT and the features file."""

import io
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from pictures import photograph
from PIL import Image
from scipy.spatial import cKDTree

import homolog

GREY = photograph()
FIELDS = "keypoints", "descriptors", "size", "scores", "scales", "orientations", "extractor"


def assert_same(a, b):
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))


def share_near(a, b, distance):
    return np.mean(cKDTree(b).query(a)[0] < distance)


@pytest.mark.parametrize(
    ("size", "centre", "sigma"),
    [
        ((90, 70), (40.3, 33.6), 2.5),
        ((300, 200), (141.7, 90.2), 14),
        ((3400, 900), (2500, 411), 20),
    ],
)
def test_a_blob_is_found_at_its_centre_and_scale(size, centre, sigma):
    y, x = np.indices(size[::-1])
    blob = np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (2 * sigma**2))
    features = homolog.extract(np.rint(65535 * blob).astype("u2"), max_keypoints=1)
    assert features.size == size
    np.testing.assert_allclose(features.keypoints, [centre], atol=0.02 * sigma)
    # A difference of Gaussians peaks where the blob's width is midway between theirs.
    np.testing.assert_allclose(features.scales, sigma / 2 ** (1 / 6), rtol=0.05)


def test_features_turn_with_the_image():
    a, b = homolog.extract(GREY), homolog.extract(np.rot90(GREY, -1))
    similarity = a.descriptors @ b.descriptors.T
    partners = similarity.argmax(axis=1)
    expected = np.column_stack([GREY.shape[0] - 1 - a.keypoints[:, 1], a.keypoints[:, 0]])
    turns = np.exp(1j * (b.orientations[partners] - a.orientations))
    assert np.mean(np.linalg.norm(b.keypoints[partners] - expected, axis=1) < 0.2) > 0.85
    assert np.mean(abs(turns - 1j) < 0.05) > 0.85
    np.testing.assert_allclose(np.linalg.norm(a.descriptors, axis=1), 1, atol=1e-5)


def test_fewer_keypoints_are_the_strongest():
    many, few = homolog.extract(GREY), homolog.extract(GREY, max_keypoints=50)
    assert len(many) > 500 and (np.diff(many.scores) <= 0).all()
    np.testing.assert_array_equal(few.descriptors, many.descriptors[:50])


@pytest.mark.parametrize(
    ("mode", "ending"),
    [(mode, "png") for mode in ("L", "LA", "P", "RGB", "RGBA", "I;16")]
    + [(mode, "tiff") for mode in ("L", "RGB", "RGBA", "I;16", "I;16B")]
    + [("RGB", "webp"), ("RGBA", "webp")],
)
def test_lossless_files_give_the_pixels_features(tmp_path, mode, ending):
    deep = Image.frombytes(mode, GREY.shape[::-1], GREY.repeat(2)) if "16" in mode else None
    image = deep or Image.fromarray(GREY).convert(mode)
    image.save(path := tmp_path / f"a.{ending}", lossless=True)
    wanted = homolog.extract(GREY)
    for source in (path, image):
        assert_same(homolog.extract(source), wanted)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_files_give_what_pillow_decodes(tmp_path, mode, progressive):
    path = tmp_path / "misnamed.png"
    Image.fromarray(GREY).convert(mode).save(path, "JPEG", quality=95, progressive=progressive)
    path.write_bytes(path.read_bytes() + b"a camera's trailer")
    ours, theirs = (homolog.extract(s, max_keypoints=200) for s in (path, Image.open(path)))
    assert share_near(ours.keypoints, theirs.keypoints, 0.2) > 0.95


def test_arrays_of_any_kind_give_the_same_features():
    wanted, colour = homolog.extract(GREY), np.dstack([GREY] * 3)
    deep = GREY.astype("u2") * 257
    for array in (GREY / 255, GREY.astype(int), colour[..., ::-1], np.asfortranarray(colour), deep):
        assert_same(homolog.extract(array), wanted)
    twelve_bits = homolog.extract(GREY.astype("u2") * 16)
    assert share_near(wanted.keypoints, twelve_bits.keypoints, 0.1) > 0.95


def test_what_is_transparent_shows_white():
    ink = np.dstack([np.zeros_like(GREY)] * 3 + [255 - GREY])
    assert share_near(homolog.extract(GREY).keypoints, homolog.extract(ink).keypoints, 0.01) > 0.99


@pytest.mark.parametrize("ending", ["png", "jpg", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_positions_are_those_of_the_displayed_image(tmp_path, ending, orientation):
    stored = [GREY[:, ::-1], GREY[::-1, ::-1], GREY[::-1], GREY.T]
    stored += [np.rot90(GREY), GREY.T[::-1, ::-1], np.rot90(GREY, -1)]
    exif, path = Image.Exif(), tmp_path / f"a.{ending}"
    exif[0x0112] = orientation
    extra = {"jpg": {"quality": 99}, "webp": {"lossless": True}}.get(ending, {})
    Image.fromarray(stored[orientation - 2]).save(path, exif=exif, **extra)
    found = homolog.extract(path, max_keypoints=100)
    assert found.size == (320, 240)
    assert share_near(found.keypoints, homolog.extract(GREY).keypoints, 0.2) > 0.9


@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff", "webp", "progressive"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.97])
def test_a_file_that_was_cut_short_is_refused(tmp_path, kind, share):
    whole = io.BytesIO()
    Image.fromarray(GREY).save(whole, kind.replace("progressive", "jpeg"), progressive="v" in kind)
    (path := tmp_path / "cut.png").write_bytes(whole.getvalue()[: int(share * whole.tell())])
    with pytest.raises(homolog.InputError, match="cut.png: it is damaged"):
        homolog.extract(path)


def test_a_huge_image_is_refused_by_its_header(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(homolog.InputError, match="20000 × 20000 .* 250 megapixels"):
        homolog.extract(path)


def test_features_are_saved_whole_and_numpy_reads_them(tmp_path):
    path = tmp_path / "a.npz"
    empty, bare = homolog.extract(np.zeros((9, 9))), homolog.Features([[1, 2]], [[3]], (4, 5))
    for features in (homolog.extract(GREY), empty, bare):
        features.save(path)
        assert_same(homolog.Features.load(path), features)
        np.testing.assert_array_equal(np.load(path)["descriptors"], features.descriptors)
    np.savez_compressed(path, keypoints=[[1.0, 2.0]], descriptors=[[3]], size=(4, 5), other="x")
    assert_same(homolog.Features.load(path), bare)


def test_the_features_file_of_version_1_opens():
    wanted = homolog.Features(
        [[1, 2], [3.5, 4]], [[1, 0, 0], [0, 0.5, 2]], (8, 6), [9, 7], [1.5, 2], [0, 3], "sift"
    )
    assert_same(homolog.Features.load(Path(__file__).parent / "data" / "features-v1.npz"), wanted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"descriptors": np.ones((4, 2))}, "descriptors: there are 4 for 2 keypoints"),
        ({"descriptors": [[1], [np.nan]]}, r"descriptors\[1\] is NaN"),
        ({"keypoints": [[0, 1e300], [1, 1]]}, r"keypoints\[0, 1\] is inf"),
        ({"keypoints": np.ones((2, 3))}, "keypoints"),
        ({"size": (0, 5)}, "size"),
        ({"size": (5, 5, 3)}, "size"),
        ({"scales": [1, 0]}, r"scales\[1\] is 0"),
        ({"scores": [1]}, "scores: there are 1"),
    ],
)
def test_bad_features_are_named(tmp_path, change, message):
    fields = {"keypoints": np.ones((2, 2)), "descriptors": np.ones((2, 1)), "size": (5, 5)} | change
    np.savez(tmp_path / "a.npz", **fields)
    with pytest.raises(homolog.InputError, match=message):
        homolog.Features(**fields)
    with pytest.raises(homolog.InputError, match=f"a.npz: .*{message}"):
        homolog.Features.load(tmp_path / "a.npz")


def test_other_files_are_refused_as_features(tmp_path):
    np.savez(path := tmp_path / "a.npz", format_version=2)
    with pytest.raises(homolog.InputError, match="version 2 is newer"):
        homolog.Features.load(path)
    zipfile.ZipFile(path, "w").close()
    with pytest.raises(homolog.InputError, match='no array "keypoints"'):
        homolog.Features.load(path)
    homolog.extract(GREY).save(path)
    content = path.read_bytes()
    for damaged in (content[:-30], content[:9000] + b"flip" + content[9004:]):
        path.write_bytes(damaged)
        with pytest.raises(homolog.InputError, match="damaged"):
            homolog.Features.load(path)

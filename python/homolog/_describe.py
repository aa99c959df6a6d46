"""Features of points in images."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _convert, _homolog
from ._errors import InputError


def picture(image: Any) -> NDArray[np.uint8 | np.uint16] | _convert.Path:
    """A path as it is, and anything else as rows × columns × channels of 8 or 16 bits."""
    if isinstance(image, str | os.PathLike):
        return image
    # A palette or CMYK image of Pillow's would otherwise pass for grey or RGBA.
    if hasattr(image, "getpalette") and not image.mode.startswith(("I", "F")):
        image = image if image.mode in ("L", "RGB") else image.convert("RGBA")
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3):
        cure = "give rows of pixels, or a path"
        if pixels.ndim == 0:
            hint = "; match_features takes features" if hasattr(image, "descriptors") else ""
            raise _convert.wrong_type(image, "image", cure + hint)
        raise InputError(f"image: it has the shape {pixels.shape}; {cure}")
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return np.require(np.atleast_3d(pixels), f"u{pixels.itemsize}", "A")
    white = 1 if pixels.dtype.kind in "bf" else 255
    if pixels.dtype.kind not in "biuf" or not ((pixels >= 0) & (pixels <= white)).all():
        raise InputError(f"image: its values are not from 0 to {white}; convert it to uint8")
    return np.asarray(np.rint(np.atleast_3d(pixels) * np.float32(255 / white)), np.uint8)


def positions(points: Any) -> list[list[float]]:
    rows = _convert.array(points, "points", 2, real=True) if len(points) else np.empty((0, 2))
    if rows.shape[1] != 2:
        raise InputError(f"points: they have the shape {rows.shape}; give [x, y] in each row")
    return list(rows.tolist())


def describe(
    image: Any, points: ArrayLike, backbone: _convert.Path = _homolog.DEFAULT_BACKBONE
) -> NDArray[np.float32]:
    """Describes points of an image by what a ResNet sees there: n × 384 for a ResNet-18.

    The image is resized to 256 × 256. The cells of the network's second and third stage are scaled
    to length one, and sampled bilinearly at the points.

    Args:
        image: The path of a JPEG, PNG, WebP or TIFF file, or an array of grey or RGB pixels:
            uint8, uint16, or floats from 0 to 1.
        points: [x, y] in each row, with the first pixel's centre at (0, 0).
        backbone: A ResNet's safetensors file, or its name on the Hugging Face hub, from which it is
            downloaded once.
    """
    return _homolog.describe(picture(image), positions(points), backbone)

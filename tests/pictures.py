"""Synthetic photographs, and views of them whose geometry is known."""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, map_coordinates


def photograph(seed=0, size=(320, 240)):
    """Overlapping shapes of all sizes, which have the statistics of a cluttered scene."""
    rng, canvas = np.random.default_rng(seed), Image.new("L", size, 128)
    draw = ImageDraw.Draw(canvas)
    for radius in np.sort(4 / rng.uniform(0.01, 1, size[0] * size[1] // 100) ** 0.6)[::-1]:
        corners = rng.random(2) * size + rng.normal(0, radius, (3, 2))
        draw.polygon(corners.ravel().tolist(), int(rng.integers(256)))
    return gaussian_filter(np.asarray(canvas), 0.8)


def project(homography, points):
    moved = np.column_stack([points, np.ones(len(points))]) @ homography.T
    return moved[:, :2] / moved[:, 2:]


def viewed(image, degrees, zoom=1.0):
    """The image turned, zoomed and slightly tilted, and the homography that does it."""
    angle, centre = np.radians(degrees), np.eye(3)
    centre[:2, 2] = np.array(image.shape[::-1]) / 2
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    homography = centre @ [[cos, -sin, 0], [sin, cos, 0], [4e-4, 2e-4, 1]] @ np.linalg.inv(centre)
    pixels = np.indices(image.shape)[::-1].reshape(2, -1).T
    sources = project(np.linalg.inv(homography), pixels).T[::-1]
    return map_coordinates(image, sources, order=1).reshape(image.shape), homography


def misses(found, homography):
    return np.linalg.norm(project(homography, found.left) - found.right, axis=1)


def coloured(seed=0, size=(203, 150)):
    return np.stack([photograph(seed, size), photograph(seed + 1, size), photograph(seed, size)], 2)


def walk(folder, count, seed=0, name="{}.png"):
    """Views from a camera that moves sideways past three strips at different depths."""
    wall = photograph(seed, (240 + 24 * count, 180))
    folder.mkdir(exist_ok=True)
    for k in range(count):
        strips = [wall[60 * depth :, 8 * (2, 1, 3)[depth] * k :][:60, :240] for depth in range(3)]
        Image.fromarray(np.vstack(strips)).save(folder / name.format(k))
    return folder

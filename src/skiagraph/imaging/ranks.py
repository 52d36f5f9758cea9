"""Order statistics of a few images, pixel by pixel."""

from collections.abc import Iterable

import numpy as np

from skiagraph.core.arrays import Array


def sorted_planes(planes: Iterable[Array]) -> list[Array]:
    """The smallest value at each pixel, then the next, and so on. For a dozen planes this beats `np.sort`."""
    ordered: list[Array] = []
    for plane in planes:
        for i, lower in enumerate(ordered):
            ordered[i], plane = np.minimum(lower, plane), np.maximum(lower, plane)
        ordered.append(plane)
    return ordered


def median_plane(planes: Iterable[Array]) -> Array:
    """The upper median, which is always one of the values."""
    ordered = sorted_planes(planes)
    return ordered[len(ordered) // 2]


def neighbours(image: Array, outside: float) -> list[Array]:
    """The eight neighbours of each pixel."""
    rows, columns = image.shape
    padded = np.pad(image, 1, constant_values=outside)
    return [padded[y : y + rows, x : x + columns] for y in range(3) for x in range(3) if (y, x) != (1, 1)]
